from benchmarks import results
from benchmarks.results import OURS, Result

SPEED = Result(
    {"decode, tokens/s": {OURS: [90, 1000, 100], "-fa on": [20], "-fa off": [40, 70, 30]}},
    {"decode, tokens/s": 400},
)
TIME = Result({"first token, ms": {OURS: [0.25], "-fa on": [1250], "-fa off": [2000]}}, {})


def test_a_speed_is_compared_with_the_peers_highest_median():
    assert results.table([("granite", SPEED)]).splitlines()[2] == (
        "| granite | decode, tokens/s | 100 | 40.0 | 2.50x | 25% of 400 | `-fa off` |"
    )


def test_a_time_is_compared_with_the_peers_lowest_median():
    assert results.table([("granite", TIME)]).splitlines()[2] == (
        "| granite | first token, ms | 0.250 | 1,250 | 5000.00x | `-fa on` |"
    )


def test_a_table_without_the_peer_has_no_columns_for_it():
    alone = Result({"cost, %": {OURS: [0, -1.5, -2]}}, {})
    assert results.table([("granite", alone)]).splitlines() == [
        "| Row | Figure | edge0 |",
        "| --- | --- | --- |",
        "| granite | cost, % | -1.50 |",
    ]


def test_saved_results_come_back(tmp_path):
    path = tmp_path / "new" / "results.json"
    assert results.load(path) == {}
    results.save({"speed": SPEED, "time": TIME}, path)
    assert results.load(path) == {"speed": SPEED, "time": TIME}

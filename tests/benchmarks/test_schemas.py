import json

from benchmarks import schemas
from tests.support.scripted_model import scripted_model


def test_each_schema_is_counted_under_its_outcome(tmp_path, capsys):
    lines = [
        {"name": "valid", "schema": {"type": "array"}},
        {"type": "array", "uniqueItems": True},
        {"const": "far longer than the limit allows"},
        {"type": "text"},
    ]
    (tmp_path / "schemas.jsonl").write_text("\n".join(map(json.dumps, lines)))
    model = scripted_model(tmp_path / "m.gguf", ["[1", ",1]"], context=8192)
    schemas.main(
        [str(tmp_path / "schemas.jsonl"), f"--model={model}", "--tokens=8", "--only=edge0"]
    )
    row = capsys.readouterr().out.splitlines()[-1]
    assert row == "| edge0 | 3 (75.0%) | 1 (25.0%) | 0 (0.0%) | 1 (25.0%) | 1 (25.0%) |"


def test_a_finished_answer_that_breaks_its_schema_is_invalid():
    assert schemas.judge({"minimum": 2}, "1", cut=False) is schemas.Outcome.INVALID

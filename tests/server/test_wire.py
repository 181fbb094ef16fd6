import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge0.errors import InvalidArgumentError
from edge0.server.wire import MAX_ITEMS, check_items
from edge0_client import edge0_pb2 as pb

PADDING = pb.GenerateRequest(model="x" * 2 * MAX_ITEMS).SerializeToString()
quick = settings(max_examples=40, derandomize=True, deadline=None)


def is_refused(data, kind=pb.GenerateRequest):
    try:
        check_items(data, kind.DESCRIPTOR)
    except InvalidArgumentError:
        return True
    return False


@settings(quick, max_examples=8)
@given(st.lists(st.integers(0, MAX_ITEMS // 4), min_size=4, max_size=4), st.integers(-1, 1))
def test_items_of_every_kind_count_alike(counts, excess):
    calls, tools, stops, biases = counts
    # The input, the overrides and the message with the calls are three more.
    messages = MAX_ITEMS + excess - sum(counts) - 3
    request = pb.GenerateRequest(
        input={"messages": [{"tool_calls": [{}] * calls}] + [{}] * messages, "tools": [{}] * tools},
        overrides={"stop": [""] * stops, "logit_bias": dict.fromkeys(range(biases), 1), "seed": 1},
    )
    assert is_refused(PADDING + request.SerializeToString()) == (excess > 0)


@pytest.mark.parametrize(("count", "refused"), [(500_000, False), (3_000_000, True)])
def test_packed_tokens_count_by_their_bytes(count, refused):
    data = pb.DetokenizeRequest(tokens=[1] * count).SerializeToString()
    assert is_refused(data, pb.DetokenizeRequest) == refused


def test_a_field_that_is_given_again_and_again_is_refused():
    assert is_refused(pb.GenerateRequest(wait=True).SerializeToString() * 1_000_000)


@quick
@given(st.binary(max_size=200))
def test_a_few_bytes_of_any_kind_are_left_to_the_parser(data):
    assert not is_refused(PADDING + data)

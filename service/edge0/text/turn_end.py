"""Finds the token that a chat template ends replies with.

A fine-tuned model writes it, though its configuration often names only its base's end token.
"""

from collections.abc import Collection, Mapping

from edge0.text import sandbox

_QUESTION, _REASONING, _ANSWER = "some question", "some reasoning", "some answer"
_EXCHANGE = (
    {"role": "user", "content": _QUESTION},
    {"role": "assistant", "content": _ANSWER, "reasoning_content": _REASONING},
)
# A template that holds the first of these has the model stop at any of them.
_OTHER_ENDS = (
    ("<|call|>",),  # gpt-oss, after a call
    ("<|tool_response>",),  # Gemma 4, after its calls
    ("<|observation|>", "<|user|>"),  # GLM ends a turn by beginning the next
)


def find_turn_end(
    source: object,
    named_tokens: Mapping[str, str],
    control_tokens: Mapping[int, str],
    known_ends: Collection[int],
) -> int | None:
    """The control token after a finished reply, unless it only closes a part of the reply."""
    before, found, after = _render_exchange(source, named_tokens).rpartition(_ANSWER)
    closing = after.lstrip() if found else ""
    token = _leading_token(closing, control_tokens)
    if token is None:
        return None
    marker = control_tokens[token]
    closes_reasoning = marker in before.partition(_REASONING)[2]
    following = _leading_token(closing.removeprefix(marker), control_tokens)
    closes_messages = before.partition(_QUESTION)[2].lstrip().startswith(marker)
    return None if closes_reasoning or (following in known_ends and not closes_messages) else token


def find_other_ends(source: object, control_ids: Mapping[str, int]) -> set[int]:
    """Those that no finished answer shows."""
    groups = [ends for ends in _OTHER_ENDS if isinstance(source, str) and ends[0] in source]
    return {control_ids[end] for ends in groups for end in ends if end in control_ids}


def _render_exchange(source: object, named_tokens: Mapping[str, str]) -> str:
    variables = {
        "messages": list(_EXCHANGE),
        "add_generation_prompt": False,
        "strftime_now": lambda _: "",
    }
    try:
        return sandbox.compile_template(source).render(variables | dict(named_tokens))
    except Exception:  # a chat reports what is wrong with the template; tokenizing does not need it
        return ""


def _leading_token(markup: str, control_tokens: Mapping[int, str]) -> int | None:
    matching = (token for token, piece in control_tokens.items() if markup.startswith(piece))
    return max(matching, key=lambda token: len(control_tokens[token]), default=None)

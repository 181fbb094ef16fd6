"""Finds the token that a chat template ends replies with.

A fine-tuned model writes it, though its configuration often names only its base's end token.
"""

from collections.abc import Collection, Mapping

from edge0.text import sandbox

_REASONING, _ANSWER = "some reasoning", "some answer"
_EXCHANGE = (
    {"role": "user", "content": "some question"},
    {"role": "assistant", "content": _ANSWER, "reasoning_content": _REASONING},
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
    return None if closes_reasoning or following in known_ends else token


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

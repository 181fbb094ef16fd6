"""A model's side of a conversation: prompts in, replies out."""

import re
from collections.abc import Mapping
from datetime import date

from edge0.errors import InvalidArgumentError, UnsupportedError
from edge0.text.abridged import Abridged, input_length
from edge0.text.input_checks import check_input
from edge0.text.messages import ChatInput
from edge0.text.parser import THINK_CLOSE, THINK_OPEN, Thinking
from edge0.text.prompt import Prompt
from edge0.text.replies import Replies
from edge0.text.template import ChatTemplate, no_tools
from edge0.text.tokenizer import COUNTED_EXACTLY, Tokenizer
from edge0.text.tools import Toolset

_ENDS_IN_THINK_TAG = re.compile(rf"({THINK_OPEN}|{THINK_CLOSE})\s*\Z")


class Chat:
    """Safe to use from several threads."""

    def __init__(self, metadata: Mapping[str, object], tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        source = metadata.get("tokenizer.chat_template")
        self._template = ChatTemplate(source, tokenizer) if source else None
        call_format = self._template.call_format if self._template else None
        self.reply = Replies(tokenizer, call_format).begin
        self.thinking_supported = self._template is not None and self._template.thinks
        self.tools_supported = call_format is not None

    def render(
        self, input: ChatInput, thinking: bool, date: date, capacity: int | None = None
    ) -> Prompt:
        """The prompt depends on these arguments and the model, and on nothing else."""
        template = self._template
        if template is None:
            raise UnsupportedError("this model has no chat template; use an instruction-tuned one")
        check_input(input)
        if input_length(input) > COUNTED_EXACTLY:
            abridged = Abridged(input)
            printed = abridged.printed(_markup(template, abridged.input, thinking, date)[0])
            self._tokenizer.refuse_far_too_long(printed, capacity)
            input = abridged.without_unprinted_reasoning(printed)
        markup, toolset = _markup(template, input, thinking, date)

        state = Thinking.OFF
        tag = _ENDS_IN_THINK_TAG.search(markup[-32:])
        if tag and tag[1] == THINK_OPEN:
            if thinking:
                state = Thinking.OPEN
            else:  # the template has no switch
                markup += f"\n{THINK_CLOSE}\n\n"
        elif thinking and self.thinking_supported and not tag:
            state = Thinking.POSSIBLE

        tokens = self._tokenizer.encode_markup(markup, capacity)
        if not tokens:
            raise InvalidArgumentError("the input renders as an empty prompt", "input.messages")
        text = self._tokenizer.unescape(markup)
        return Prompt(text, tokens, self._branch_points(tokens), state, toolset)

    def _branch_points(self, tokens: list[int]) -> list[int]:
        """The headers that follow the first and the last message."""
        ends = [at for at, token in enumerate(tokens) if token in self._tokenizer.end_tokens]
        control = self._tokenizer.control_tokens
        points = {
            next((at for at in range(end + 1, len(tokens)) if tokens[at] in control), end)
            for end in ends[:1] + ends[-1:]
        }
        return sorted(points - {0})


def _markup(
    template: ChatTemplate, chat_input: ChatInput, thinking: bool, today: date
) -> tuple[str, Toolset]:
    toolset = Toolset.from_input(chat_input)
    if toolset.shown and template.call_format is None:
        raise no_tools("input.tools")
    return template.render(chat_input.messages, toolset, thinking, today), toolset

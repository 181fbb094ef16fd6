"""A model's side of a conversation: prompts in, replies out."""

import re
from collections.abc import Mapping, Sequence
from datetime import date

from edge0.errors import InvalidArgumentError, UnsupportedError
from edge0.text.messages import ChatInput, Role, TextMessage
from edge0.text.parser import THINK_CLOSE, THINK_OPEN, Thinking
from edge0.text.prompt import Prompt
from edge0.text.replies import Replies
from edge0.text.rules import check_limit
from edge0.text.template import ChatTemplate, no_tools
from edge0.text.tokenizer import Tokenizer
from edge0.text.tools import Toolset

MAX_MESSAGES = 8192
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
        if self._template is None:
            raise UnsupportedError("this model has no chat template; use an instruction-tuned one")
        _check_messages(input.messages)
        toolset = Toolset.from_input(input)
        if toolset.definitions and not self.tools_supported:
            raise no_tools("input.tools")
        markup = self._template.render(input.messages, toolset, thinking, date)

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


def _check_messages(messages: Sequence[TextMessage]) -> None:
    if not messages:
        raise InvalidArgumentError("input.messages is empty; give at least one", "input.messages")
    check_limit(len(messages), MAX_MESSAGES, "messages", "input.messages")
    for index, message in enumerate(messages):
        field = f"input.messages[{index}]"
        if message.role not in tuple(Role):
            raise InvalidArgumentError(
                f"{field}.role must be system, user, assistant or tool", f"{field}.role"
            )
        if message.role != Role.ASSISTANT and (message.tool_calls or message.reasoning_content):
            raise InvalidArgumentError(
                f"{field} has tool calls or reasoning, so its role must be assistant", field
            )

"""A model's side of a conversation: prompts in, replies out."""

import re
from collections.abc import Mapping
from datetime import date

from edge0.errors import AssetInvalidError, InvalidArgumentError, UnsupportedError
from edge0.text.abridged import Abridged, input_length
from edge0.text.input_checks import check_input, check_raw_prompt
from edge0.text.messages import ChatInput, RawPrompt
from edge0.text.parser import THINK_CLOSE, THINK_OPEN, Thinking
from edge0.text.prompt import Prompt
from edge0.text.replies import Replies
from edge0.text.template import ChatTemplate, no_tools
from edge0.text.template_variables import TemplateSettings
from edge0.text.tokenizer import COUNTED_EXACTLY, MOST_TOKENS, Tokenizer, too_long
from edge0.text.tools import NO_TOOLS, Toolset

_ENDS_IN_THINK_TAG = re.compile(rf"({THINK_OPEN}|{THINK_CLOSE})\s*\Z")


class Chat:
    """Safe to use from several threads."""

    def __init__(
        self, metadata: Mapping[str, object], tokenizer: Tokenizer, template: str | None = None
    ) -> None:
        """`template` is the source of one that replaces the file's own."""
        self._tokenizer = tokenizer
        if template is not None:
            self._template: ChatTemplate | None = _replacement(template, tokenizer)
        else:
            source = metadata.get("tokenizer.chat_template")
            self._template = ChatTemplate(source, tokenizer) if source else None
        call_format = self._template.call_format if self._template else None
        self.reply = Replies(tokenizer, call_format).begin
        self.thinking_supported = self._template is not None and self._template.thinks
        self.tools_supported = call_format is not None

    def render(
        self,
        input: ChatInput | RawPrompt,
        thinking: bool,
        date: date,
        capacity: int | None = None,
        reasoning_effort: str | None = None,
    ) -> Prompt:
        """The prompt depends on these arguments and the model, and on nothing else."""
        if isinstance(input, RawPrompt):
            return self._raw_prompt(input, capacity)
        return self._conversation(
            input, TemplateSettings(thinking, date, reasoning_effort), capacity
        )

    def continuation(self, prompt: Prompt, text: str, capacity: int | None) -> list[int]:
        """The tokens of plain text right after the prompt. `capacity` is for both together."""
        tokenizer, preceding = self._tokenizer, len(prompt.tokens)
        markup = tokenizer.to_markup(text, parse_special=False, capacity=capacity)
        if prompt.tokens == [tokenizer.bos_token]:
            return tokenizer.encode_markup(markup, capacity, preceding)
        if tokenizer.adds_space and (control := tokenizer.control_tokens.get(prompt.tokens[-1])):
            # Some SentencePiece models begin the text after a control token with a space.
            return tokenizer.encode_markup(control + markup, capacity, preceding - 1)[1:]
        return tokenizer.encode_markup(markup, capacity, preceding, continues=True)

    def _raw_prompt(self, raw: RawPrompt, capacity: int | None) -> Prompt:
        tokenizer = self._tokenizer
        if len(raw.tokens) > (MOST_TOKENS if capacity is None else capacity):
            raise too_long(str(len(raw.tokens)), capacity)
        check_raw_prompt(raw, tokenizer.size)
        if raw.tokens:
            tokens = list(raw.tokens)
            text = tokenizer.decode(tokens)
        else:
            markup = tokenizer.to_markup(raw.text, raw.parse_special, capacity)
            start = "" if markup.startswith(tokenizer.start) else tokenizer.start
            tokens = tokenizer.encode_markup(start)
            tokens += tokenizer.encode_markup(markup, capacity, preceding=len(tokens))
            text = start + raw.text
        if not tokens:
            raise InvalidArgumentError(
                "the prompt is empty, and this model has no start token to go on from", "prompt"
            )
        within_text = tokens[-1] not in tokenizer.control_tokens
        points = self._branch_points(tokens)
        return Prompt(text, tokens, points, Thinking.OFF, NO_TOOLS, within_text)

    def _conversation(
        self, input: ChatInput, settings: TemplateSettings, capacity: int | None
    ) -> Prompt:
        template, thinking = self._template, settings.thinking
        if template is None:
            raise UnsupportedError(
                "this model has no chat template; use an instruction-tuned one, or a raw prompt"
            )
        check_input(input)
        if input_length(input) > COUNTED_EXACTLY:
            abridged = Abridged(input)
            printed = abridged.printed(_markup(template, abridged.input, settings)[0])
            self._tokenizer.refuse_far_too_long(printed, capacity)
            input = abridged.without_unprinted_reasoning(printed)
        markup, toolset = _markup(template, input, settings)

        state = Thinking.OFF
        tag = _ENDS_IN_THINK_TAG.search(markup[-32:])
        if input.continue_final_message:
            pass
        elif tag and tag[1] == THINK_OPEN:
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
        within_text = input.continue_final_message and bool(input.messages[-1].content)
        return Prompt(text, tokens, self._branch_points(tokens), state, toolset, within_text)

    def _branch_points(self, tokens: list[int]) -> list[int]:
        """The headers that follow the first and the last message."""
        ends = [at for at, token in enumerate(tokens) if token in self._tokenizer.end_tokens]
        control = self._tokenizer.control_tokens
        points = {
            next((at for at in range(end + 1, len(tokens)) if tokens[at] in control), end)
            for end in ends[:1] + ends[-1:]
        }
        return sorted(points - {0})


def _replacement(source: str, tokenizer: Tokenizer) -> ChatTemplate:
    source = source.removeprefix("\ufeff").replace("\r\n", "\n")
    if not source.strip():
        raise InvalidArgumentError("the chat template is empty", "chat_template")
    try:
        return ChatTemplate(source, tokenizer)
    except AssetInvalidError as error:
        raise InvalidArgumentError(error.message, "chat_template") from None


def _markup(
    template: ChatTemplate, chat_input: ChatInput, settings: TemplateSettings
) -> tuple[str, Toolset]:
    toolset = Toolset.from_input(chat_input)
    if toolset.shown and template.call_format is None:
        raise no_tools("input.tools")
    return template.render(chat_input, toolset, settings), toolset

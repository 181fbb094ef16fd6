"""A model's side of a conversation: prompts in, replies out."""

from collections.abc import Mapping
from datetime import date

from edge0.errors import AssetInvalidError, InvalidArgumentError, UnsupportedError
from edge0.text.abridged import Abridged, input_length
from edge0.text.formats import harmony
from edge0.text.input_checks import check_input, check_raw_prompt
from edge0.text.messages import ChatInput, RawPrompt, Role
from edge0.text.prompt import Prompt
from edge0.text.replies import Replies
from edge0.text.template import ChatTemplate, no_tools
from edge0.text.template_variables import TemplateSettings
from edge0.text.thinking import THINK_TAGS, Thinking
from edge0.text.tokenizer import COUNTED_EXACTLY, MOST_TOKENS, Tokenizer, too_long
from edge0.text.tools import NO_TOOLS, Toolset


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
        thinking_format = self._template.thinking_format if self._template else None
        self._has_channels = bool(thinking_format and thinking_format.has_channels)
        self._message_ends = set(tokenizer.end_tokens)
        if self._has_channels:
            self._message_ends.update(tokenizer.encode_continuation(harmony.END)[-1:])
        self.reply = Replies(tokenizer, thinking_format or THINK_TAGS, call_format).begin
        self.thinking_supported = thinking_format is not None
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
        points = self._branch_points(tokens)
        return Prompt(text, tokens, points, Thinking.OFF, NO_TOOLS, in_answer=True)

    def _conversation(
        self, input: ChatInput, settings: TemplateSettings, capacity: int | None
    ) -> Prompt:
        template = self._template
        if template is None:
            raise UnsupportedError(
                "this model has no chat template; use an instruction-tuned one, or a raw prompt",
                "chat_template",
            )
        check_input(input)
        if input_length(input) > COUNTED_EXACTLY:
            abridged = Abridged(input)
            printed = abridged.printed(_markup(template, abridged.input, settings)[0])
            self._tokenizer.refuse_far_too_long(printed, capacity)
            input = abridged.without_unprinted_reasoning(printed)
        markup, toolset = _markup(template, input, settings)

        has_instructions = bool(toolset.shown) or input.messages[0].role == Role.SYSTEM
        state, in_answer = Thinking.OFF, input.continue_final_message
        form = template.thinking_format
        if form and not in_answer:
            addition, state = form.begin(markup, settings.thinking, bool(toolset.schemas))
            markup += addition
        if self._has_channels and state is Thinking.OFF:
            in_answer, toolset = True, _without_calls(toolset)

        tokens = self._tokenizer.encode_markup(markup, capacity)
        if not tokens:
            raise InvalidArgumentError("the input renders as an empty prompt", "input.messages")
        text = self._tokenizer.unescape(markup)
        points = self._branch_points(tokens, has_instructions)
        return Prompt(text, tokens, points, state, toolset, in_answer)

    def _branch_points(self, tokens: list[int], has_instructions: bool = False) -> list[int]:
        """The headers that follow the first and the last message."""
        ends = [at for at, token in enumerate(tokens) if token in self._message_ends]
        if has_instructions and self._has_channels:  # they follow a message of the template's own
            del ends[:1]
        control = self._tokenizer.control_tokens
        points = {
            next((at for at in range(end + 1, len(tokens)) if tokens[at] in control), end)
            for end in ends[:1] + ends[-1:]
        }
        return sorted(points - {0})


def _without_calls(toolset: Toolset) -> Toolset:
    """No call can follow an answer that has begun in the final channel."""
    if toolset.required:
        raise UnsupportedError(
            "this model cannot call a tool in a message that it continues", "input.tool_choice"
        )
    return NO_TOOLS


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

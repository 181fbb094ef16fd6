"""A toy model's text side: a byte vocabulary, and small templates in each family's manner."""

from datetime import date

from tokenizers import pre_tokenizers

from edge0.text import (
    Chat,
    ChatInput,
    OutputKind,
    OutputRules,
    Role,
    TextMessage,
    Tokenizer,
    Tool,
)

TODAY = date(2030, 5, 17)
SPECIAL = ["<|im_start|>", "<|im_end|>", "<|tool_call|>", "<|python_tag|>", "<s>"]
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<code>"]
_SPELL = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)

_TURNS = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}{{ '<|im_start|>assistant\\n' }}"
)
_SWITCH = "{% if not enable_thinking %}{{ '<think>\\n\\n</think>\\n' }}{% endif %}"


def _with_tools(instruction):
    return (
        "{% if tools %}<|im_start|>tools\n{{ tools | tojson }} "
        + instruction
        + "<|im_end|>{% endif %}"
        + _TURNS
    )


TEMPLATES = {
    "plain": _TURNS,
    "tagged": _with_tools("Use <tool_call> tags.") + "{# enable_thinking #}",
    "list": _with_tools("Write <|tool_call|> and a list."),
    "xml": _with_tools("Use <tool_call><function=NAME>."),
    "bare": _with_tools('For ipython, give "parameters": too.'),
    "channels": _with_tools("{# <|channel|>analysis <|channel|>commentary <|call|> #}"),
    "gemma": _with_tools("{# <|tool_call>call: <|channel> #}"),
    "mistral": _with_tools("{# [TOOL_CALLS] [ARGS] [THINK] #}"),
    "phi": _with_tools("{# <|/tool|> #}"),
    "arguments": _with_tools("{# <tool_call> <arg_key> <arg_value> enable_thinking #}"),
    "python": _with_tools("List of tools: above."),
    "switch": _TURNS + _SWITCH,
    "opens": _TURNS + "{{ '<think>\\n' }}",
}
# The control tokens that only some templates' models have.
OWN_TAGS = {
    "channels": ["<|start|>", "<|end|>", "<|channel|>", "<|constrain|>", "<|message|>"],
    "gemma": ["<|tool_call>", "<tool_call|>", '<|"|>', "<|channel>", "<channel|>"],
    "mistral": ["[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]"],
    "phi": ["<|/tool_call|>"],
    "arguments": ["<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"],
    "python": ["<|tool_call_start|>", "<|tool_call_end|>"],
}
FORMS = ("tagged", "list", "xml", "bare", *OWN_TAGS)

WEATHER = Tool(
    "weather",
    "The forecast",
    '{"type": "object", "required": ["city"], "properties": {"city": {"type": "string"}, '
    '"days": {"type": "integer", "minimum": 1, "maximum": 9}, "wind": {"type": "boolean"}}}',
)
CLOCK = Tool("clock")
TOOLS = (WEATHER, CLOCK)


def metadata(template="plain", words=(), tags=None, **keys):
    """The 256 bytes, then `words` as single tokens, then the control tokens."""
    tags = TAGS + OWN_TAGS.get(template, []) if tags is None else tags
    pieces = sorted(_SPELL.alphabet()) + [_SPELL.pre_tokenize_str(word)[0][0] for word in words]
    types = [1] * len(pieces) + [3] * len(SPECIAL) + [4] * len(tags)
    pieces += SPECIAL + list(tags)
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": pieces,
        "tokenizer.ggml.token_type": types,
        "tokenizer.ggml.bos_token_id": pieces.index("<s>"),
        "tokenizer.ggml.eos_token_id": pieces.index("<|im_end|>"),
        "tokenizer.chat_template": TEMPLATES.get(template, template),
    } | {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


def user(text):
    return TextMessage(Role.USER, text)


def returned(reply):
    return TextMessage(Role.ASSISTANT, reply.text, reply.reasoning, reply.tool_calls)


def joined(events, kind):
    return "".join(event.text for event in events if event.kind == kind)


class Toy:
    def __init__(self, template="plain", **options):
        source = metadata(template, **options)
        self.tokenizer = Tokenizer.from_metadata(source)
        self.chat = Chat(source, self.tokenizer)
        self.ids = {self.tokenizer.token_bytes(id_): id_ for id_ in range(self.tokenizer.size)}
        self.end = self.ids[b"<|im_end|>"]

    @classmethod
    def of(cls, source):
        """With a published vocabulary."""
        toy = cls()
        toy.tokenizer = Tokenizer.from_metadata(source)
        toy.chat = Chat(source, toy.tokenizer)
        return toy

    def render(self, *messages, thinking=False, capacity=None, **fields):
        chat_input = ChatInput(messages or [user("Hi")], **fields)
        return self.chat.render(chat_input, thinking, TODAY, capacity)

    def reply(self, rules=None, **options):
        return self.chat.reply(self.render(**options), rules or OutputRules())

    def tokens(self, text):
        return self.tokenizer.encode(text, parse_special=True)

    def controls(self, tokens):
        pieces = self.tokenizer.control_tokens
        return [pieces[token] for token in tokens if token in pieces]

    def say(self, output, rules=None, **options):
        """Feeds text or tokens, as the engine would. Gives the reply and its events."""
        reply, events = self.reply(rules, **options), []
        for token in self.tokens(output) if isinstance(output, str) else output:
            events += reply.feed(token)
            if reply.done:
                break
        events += reply.finish()
        assert joined(events, OutputKind.ANSWER) == reply.text
        assert joined(events, OutputKind.REASONING) == reply.reasoning
        return reply, events

"""From messages to tokens and from tokens to events. Nothing here knows about tensors."""

from edge0.text.chat import Chat
from edge0.text.messages import (
    ChatInput,
    OutputEvent,
    OutputKind,
    RawPrompt,
    Role,
    TextMessage,
    TokenLogprob,
    Tool,
    ToolCall,
    ToolChoice,
    ToolChoiceMode,
)
from edge0.text.passages import Passage, Passages
from edge0.text.prompt import Prompt
from edge0.text.reply import Reply
from edge0.text.rules import OutputRules
from edge0.text.tokenizer import Tokenizer

__all__ = [
    "Chat",
    "ChatInput",
    "OutputEvent",
    "OutputKind",
    "OutputRules",
    "Passage",
    "Passages",
    "Prompt",
    "RawPrompt",
    "Reply",
    "Role",
    "TextMessage",
    "TokenLogprob",
    "Tokenizer",
    "Tool",
    "ToolCall",
    "ToolChoice",
    "ToolChoiceMode",
]

"""A real, tiny llama GGUF whose weights make it say a given list of pieces.

Each piece is a token of its own. The output layer maps it to the next piece, the last piece to the
end token, and every other token to the first piece, by a margin that survives usual temperatures.
Prompts are tokenized byte by byte, so they never hold a piece's token.
"""

import gguf
import numpy as np

PLAIN_TEMPLATE = """\
{%- for message in messages -%}
{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}
{%- endfor -%}
{{ '<|im_start|>assistant\\n' }}"""

# Thinks in <think> tags, and calls tools with JSON in <tool_call> tags.
FULL_TEMPLATE = """\
{%- if tools -%}
{{ '<|im_start|>system\\nCall <tool_call>{"name": ..., "arguments": ...}</tool_call>\\n' }}
{{- tools | tojson }}{{ '<|im_end|>\\n' }}
{%- endif -%}
{%- for message in messages -%}
{{ '<|tool|>' if message.role == 'tool' else '<|im_start|>' + message.role + '\\n' }}
{{- message.content + '<|im_end|>\\n' }}
{%- endfor -%}
{#- The reply may open with <think>. -#}
{{ '<|im_start|>assistant\\n' }}"""

START_TOKEN, END_TOKEN, TOOL_TOKEN = 256, 257, 258
FIRST_PIECE = 259  # the token of pieces[0]; the others follow in order

_HEAD = 16
_MARGIN = 200.0
# Dimensions of the residual stream. Those of the pieces follow.
_CONSTANT, _OTHER, _IS_TOOL, _SAW_TOOL, _PIECES = range(5)


def scripted_model(
    path, pieces, *, after_tool=(), template=FULL_TEMPLATE, context=4096, loop=False
):
    """Writes the file and returns `path`. A piece is text or bytes.

    Once the conversation holds a tool's result, the model says `after_tool` instead, if that is
    given. With `loop`, it repeats `pieces` and never ends.
    """
    script = [
        piece.encode() if isinstance(piece, str) else piece for piece in (*pieces, *after_tool)
    ]
    width = -(-(_PIECES + len(script)) // 32) * 32
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(context)
    writer.add_embedding_length(width)
    writer.add_block_count(1)
    writer.add_feed_forward_length(32)
    writer.add_head_count(width // _HEAD)
    writer.add_head_count_kv(width // _HEAD)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(1e12)  # so that a head's last dimensions do not turn
    _add_tokenizer(writer, script, template)
    tensors = _layer(width) | _transitions(width, len(pieces), len(after_tool), loop)
    for name, values in tensors.items():
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _add_tokenizer(writer, script, template):
    spelling = gguf.vocab.bytes_to_unicode()
    controls = ["<|im_start|>", "<|im_end|>", "<|tool|>"]
    pieces = ["".join(spelling[byte] for byte in piece) for piece in script]
    normal, control = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([spelling[byte] for byte in range(256)] + controls + pieces)
    writer.add_token_types([normal] * 256 + [control] * len(controls) + [normal] * len(pieces))
    writer.add_eos_token_id(END_TOKEN)
    writer.add_chat_template(template)


def _layer(width):
    """Adds nothing to the stream, but for one head that finds a tool's result anywhere before."""
    query, key, value, output = np.zeros((4, width, width))
    normed = np.sqrt(width / 2)  # each embedding has two ones
    query[_HEAD - 1, _CONSTANT] = key[_HEAD - 1, _IS_TOOL] = 12 / normed
    value[0, _IS_TOOL] = 1 / normed
    output[_SAW_TOOL, 0] = 1
    return {
        "output_norm": np.ones(width),
        "blk.0.attn_norm": np.ones(width),
        "blk.0.attn_q": query,
        "blk.0.attn_k": key,
        "blk.0.attn_v": value,
        "blk.0.attn_output": output,
        "blk.0.ffn_norm": np.ones(width),
        "blk.0.ffn_gate": np.zeros((32, width)),
        "blk.0.ffn_up": np.zeros((32, width)),
        "blk.0.ffn_down": np.zeros((width, 32)),
    }


def _transitions(width, first_count, second_count, loop):
    count = first_count + second_count
    embedding, output = np.zeros((2, FIRST_PIECE + count, width))
    embedding[:, _CONSTANT] = embedding[:FIRST_PIECE, _OTHER] = 1
    embedding[TOOL_TOKEN, [_OTHER, _IS_TOOL]] = 0, 1
    for index in range(count):
        embedding[FIRST_PIECE + index, _PIECES + index] = 1
        following = END_TOKEN if index + 1 in (first_count, count) else FIRST_PIECE + index + 1
        output[FIRST_PIECE if loop and index + 1 == first_count else following, _PIECES + index] = 1
    output[FIRST_PIECE if first_count else END_TOKEN, _OTHER] = 1
    if second_count:
        output[FIRST_PIECE + first_count, [_OTHER, _SAW_TOOL]] = 0.75, 0.5
    return {"token_embd": embedding, "output": output * _MARGIN / np.sqrt(width / 2)}

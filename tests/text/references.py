"""The `tokenizers` library with its own BPE, and texts on which edge0 could differ from it."""

import tokenizers
from tokenizers import AddedToken, Regex, models, normalizers, pre_tokenizers

from edge0.text.vocabulary import SPLITTINGS

FRAGMENTS = [
    *("a", "Ab", "AB", "é", "e\u0301", "\u0301", "\u0958", "\u1112\u1161\u11ab", "温", "🦀"),
    *("1", "23", " ", "\n", "\r\n", "\t", "<", "[", ">", ".", "=", "/", "'", "'s", "¤"),
]


def awkward_text(rng, controls=()):
    """Thousands of characters of few kinds: many short runs, or a few long ones."""
    kinds = rng.sample([*FRAGMENTS, *controls], rng.randint(1, 5))
    runs, lengths = rng.choice([(2500, [1, 1, 1, 2, 7]), (10, [1, 3, 300, 2500])])
    return "".join(kind * rng.choice(lengths) for kind in rng.choices(kinds, k=runs))[:12_000]


def library_tokenizer(metadata):
    """For a GGUF file's byte-level vocabulary."""
    pieces, types = metadata["tokenizer.ggml.tokens"], metadata["tokenizer.ggml.token_type"]
    splitting = SPLITTINGS[metadata["tokenizer.ggml.pre"]]
    model = models.BPE(
        {piece: token for token, piece in enumerate(pieces)},
        [tuple(merge.split(" ")) for merge in metadata["tokenizer.ggml.merges"]],
        ignore_merges=splitting.whole_words,
    )
    reference = tokenizers.Tokenizer(model)
    if splitting.composes:
        reference.normalizer = normalizers.NFC()
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in splitting.patterns]
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    reference.pre_tokenizer = pre_tokenizers.Sequence([*splits, spell])
    added = [piece for piece, type_ in zip(pieces, types, strict=True) if type_ in (3, 4)]
    reference.add_tokens([AddedToken(piece, normalized=False) for piece in added])
    return reference

"""BERT encoders: embedding models, and cross-encoders that score a pair of texts."""

import re
from typing import ClassVar

from gguf import PoolingType

from edge0.assets.conversion.checkpoint import Parameters, Settings
from edge0.assets.conversion.families.family import Family, VocabularyStyle
from edge0.assets.conversion.pooling import MODULES, longest_input
from edge0.assets.conversion.rules import Rules, dropped
from edge0.errors import IncompatibleError

_PRETRAINING_HEADS = ("cls.predictions.", "cls.seq_relationship.")


class Bert(Family):
    architecture = "bert"
    defaults: ClassVar[Settings] = {"layer_norm_eps": 1e-12, "type_vocab_size": 2}
    vocabulary = VocabularyStyle(model="bert")

    def parameters(self) -> Parameters:
        config = self.config
        config.require("quantization_config", None)
        config.require("hidden_act", "gelu")
        config.require("position_embedding_type", "absolute")
        config.require("is_decoder", False)
        return {
            "block_count": self.layers,
            "context_length": config.count("max_position_embeddings"),
            "embedding_length": config.count("hidden_size"),
            "feed_forward_length": config.count("intermediate_size"),
            "attention.head_count": config.count("num_attention_heads"),
            "attention.layer_norm_epsilon": config.number("layer_norm_eps"),
            "attention.causal": False,
        } | (self._scoring() if self._scores() else self._embedding())

    def _scores(self) -> bool:
        return "BertForSequenceClassification" in self.config.items("architectures", str)

    def _scoring(self) -> Parameters:
        labels = self.config.get("id2label", {"0": "LABEL_0", "1": "LABEL_1"})
        if len(labels) != 1:
            raise self.config.unsupported(f"a classifier with {len(labels)} labels")
        return {
            "pooling_type": PoolingType.RANK.value,
            "classifier.output_labels": [str(label) for label in labels.values()],
            "max_input_length": longest_input(self.config),
        }

    def _embedding(self) -> Parameters:
        if not self.pooling:
            raise IncompatibleError(
                f"{self.folder} has no {MODULES} that says how it pools; edge0 runs BERT models "
                "that sentence-transformers saved, and cross-encoders"
            )
        return self.pooling

    def standard_name(self, name: str) -> str | None:
        if name.startswith(_PRETRAINING_HEADS):
            return None
        name = re.sub(r"^encoder\.layer\.", "layers.", name.removeprefix("bert."))
        return name.replace(".gamma", ".weight").replace(".beta", ".bias")

    def model_rules(self) -> Rules:
        head: Rules = {"pooler.dense": "cls", "classifier": "cls.output"}
        return {
            "embeddings.word_embeddings": "token_embd",
            "embeddings.position_embeddings": "position_embd",
            "embeddings.token_type_embeddings": "token_types",
            "embeddings.LayerNorm": "token_embd_norm",
            "embeddings.position_ids": dropped,
            "pooler.dense": dropped,
            **(head if self._scores() else {}),
        }

    def layer_rules(self, layer: int) -> Rules:
        return {
            "attention.self.query": "attn_q",
            "attention.self.key": "attn_k",
            "attention.self.value": "attn_v",
            "attention.output.dense": "attn_output",
            "attention.output.LayerNorm": "attn_output_norm",
            "intermediate.dense": "ffn_up",
            "output.dense": "ffn_down",
            "output.LayerNorm": "layer_output_norm",
        }

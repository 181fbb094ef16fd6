"""How a model that does not write text turns a text's hidden states into one result."""

from enum import IntEnum

from edge0 import native
from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.weights import Weights
from edge0.errors import IncompatibleError
from edge0.native import Value

_LEAST_SQUARE = 1e-24  # keeps a vector of zeros finite


class Pooling(IntEnum):
    """Numbered as GGUF's `pooling_type`."""

    NONE = 0
    MEAN = 1
    FIRST = 2
    LAST = 3
    RANK = 4  # the first token, through a classifier

    @classmethod
    def of(cls, settings: Hyperparameters, weights: Weights) -> "Pooling":
        if "cls.output.weight" in weights:
            return cls.RANK
        number = settings.count("pooling_type", 0, least=0)
        if number > max(cls):
            raise IncompatibleError(
                f"{settings.architecture}.pooling_type = {number} is not implemented"
            )
        return cls(number)

    def choose_row(self, graph: native.Graph, x: Value) -> Value:
        """Call as soon as no token affects another. A mean needs all rows until the end."""
        if self is Pooling.MEAN:
            return x
        if self in (Pooling.FIRST, Pooling.RANK):
            return graph.pool(x, mean=False)
        return graph.keep_outputs(x)

    def embedding(self, graph: native.Graph, x: Value, settings: Hyperparameters) -> Value:
        if self is Pooling.MEAN:
            x = graph.pool(x, mean=True)
        if not settings.get("embedding_normalized", True):
            return x
        return graph.scale(graph.norm(x, None, _LEAST_SQUARE), x.width**-0.5)

"""The models and texts whose embeddings and scores `make_passages` stores."""

EMBEDDERS = [
    "bert",
    "bert_cls",
    "qwen3_embedding",
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
]
RERANKERS = ["bert_reranker", "cross-encoder/ms-marco-MiniLM-L6-v2"]

QUERY = "Why did the board restart?"
TEXTS = [
    "The watchdog timer expired, and the board was reset.",
    "Wi-Fi associated on channel 11 at -54 dBm",
    "Le capteur de température a été débranché; die Lüfter müssen größer sein. Ångström, naïve",
    "看门狗超时导致设备重新启动。",
    "",
    " ".join(f"Test {number} passed after {number * 37 % 101} retries." for number in range(120)),
]


def stored_name(model):
    return model.rpartition("/")[2]

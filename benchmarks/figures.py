"""What a workload returns: values under names that end in their unit."""

Figures = dict[str, float]

DECODE = "decode, tokens/s"
PREFILL = "prefill, tokens/s"
READ_IN_DECODE = "read in decode, MB a token"
READ_IN_PREFILL = "read in prefill, MB a token"
STORAGE = "storage's own rate, MB/s"
MIB = 1 << 20


def is_speed(figure: str) -> bool:
    """More is better for a speed, and less for every other figure that both sides have."""
    return figure.endswith("/s")

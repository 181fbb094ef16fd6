"""JSON Schemas: an outline that guides generation, and a validator that has the last word.

The libraries behind both are imported on first use, so that a turn with no schema loads neither.
"""

from edge0.text.schema.schema import Schema

__all__ = ["Schema"]

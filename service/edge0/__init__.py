"""The edge0 engine, in process."""

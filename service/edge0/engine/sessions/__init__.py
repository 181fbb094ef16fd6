"""Computed state between turns: in memory, for a session, and on storage."""

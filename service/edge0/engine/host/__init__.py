"""The machine and the process, as they really are."""

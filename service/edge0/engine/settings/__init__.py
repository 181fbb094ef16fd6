"""How settings are declared and resolved, and their three groups."""

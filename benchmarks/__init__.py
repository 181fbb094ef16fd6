"""Races edge0 against llama.cpp's server. Run `python -m benchmarks --help`."""

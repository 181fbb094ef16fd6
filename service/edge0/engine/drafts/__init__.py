"""Guesses at a turn's next tokens, which one step checks together. They never change the output."""

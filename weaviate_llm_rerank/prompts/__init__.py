"""Passages into prompts, and replies into judgments. No I/O and no clock."""

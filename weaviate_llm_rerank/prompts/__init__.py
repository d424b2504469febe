"""Passages into prompts, and replies into verdicts. No I/O and no clock."""

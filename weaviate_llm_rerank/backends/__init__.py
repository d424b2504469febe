"""Backends turn one request into one reply, and name their errors by cause."""

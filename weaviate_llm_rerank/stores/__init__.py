"""Where cache entries and budget counters are kept."""

"""Runs rounds of calls: concurrency, deadline, retries, caps and caches."""

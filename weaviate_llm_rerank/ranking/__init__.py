"""Put a pool in order: the prefilter, the model's judgments, and one order for all pages."""

"""From options and documents to a ranking and its report."""

"""The drop-in wrapper for Weaviate collections."""

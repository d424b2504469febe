"""Is reranking worth it on your data?"""

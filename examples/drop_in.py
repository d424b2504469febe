"""Rerank an existing search by adding one line."""

from settings import QUERY, backend, collection

from weaviate_llm_rerank import Reranker

with collection() as articles:
    articles = Reranker(backend()).wrap(articles, properties=["title", "body"], candidates=40)

    response = articles.query.bm25(QUERY, limit=5)
    for article in response.objects:
        print(f"{article.metadata.rerank_score:.2f}", article.properties["title"])
    print(response.report)

"""Search, rerank, cut and answer in one call."""

from settings import QUERY, backend, collection

from weaviate_llm_rerank import Reranker

with collection() as original:
    articles = Reranker(backend()).wrap(original, properties=["title", "body"])
    answer = articles.answer(QUERY, search="bm25", context_tokens=2000)

print(answer.text)
for number, article in answer.citations.items():
    print(f"[{number}] {article.properties['title']}")
print(answer.report)

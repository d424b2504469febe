import pytest
from langchain_core.documents import Document
from llama_index.core import SummaryIndex
from llama_index.core.llms import MockLLM
from llama_index.core.schema import NodeWithScore, TextNode

from weaviate_llm_rerank import Pin, Reranker
from weaviate_llm_rerank.adapters.langchain import RerankCompressor
from weaviate_llm_rerank.adapters.llama_index import RerankPostprocessor

from .judges import documents

POOL = documents([1, 3, 2])


@pytest.mark.anyio
async def test_langchain(judge):
    given = [
        Document(text, id=str(n), metadata={"n": n, "desk": "sea", "secret": "x"})
        for n, text in enumerate(POOL)
    ]
    options = {"rules": [Pin(property="n", value=0)]}
    compressor = RerankCompressor(
        reranker=Reranker(judge), top_n=2, metadata_keys=["desk"], options=options
    )
    kept = compressor.compress_documents(given, "q")
    assert [(d.id, d.metadata["relevance_score"], d.metadata["rerank_status"]) for d in kept] == [
        ("0", 1, "ok"),
        ("1", 0.5, "ok"),
    ]
    assert await compressor.acompress_documents(given, "q") == kept
    assert "relevance_score" not in given[0].metadata
    assert "sea" in judge.prompts[0] and "secret" not in judge.prompts[0]


@pytest.mark.anyio
async def test_llama_index(judge):
    postprocessor = RerankPostprocessor(reranker=Reranker(judge), top_n=2)
    nodes = [NodeWithScore(node=TextNode(text=text), score=7) for text in POOL]
    kept = await postprocessor.apostprocess_nodes(nodes, query_str="q")
    assert kept[0].node is nodes[1].node and (kept[0].score, nodes[1].score) == (1, 7)

    index = SummaryIndex([TextNode(text=text) for text in POOL])
    engine = index.as_query_engine(MockLLM(), node_postprocessors=[postprocessor])
    assert [node.text for node in engine.query("q").source_nodes] == [POOL[1], POOL[2]]

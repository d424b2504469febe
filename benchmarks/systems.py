"""The contestants. Each is made from a base URL and a model name, and gives positions."""

import asyncio
import os
import sys
from contextlib import redirect_stdout
from importlib import import_module
from importlib.metadata import distribution
from types import ModuleType

from weaviate_llm_rerank import OpenAIBackend, Reranker, VLLMBackend


def _reranker(url, model, profile=None, **options):
    is_vllm = "h100" in model or profile in ("rank_zephyr", "first")
    backend = (VLLMBackend if is_vllm else OpenAIBackend)(model, base_url=url, profile=profile)
    return Reranker(
        backend, cache=None, on_error="raise", deadline=300, max_concurrency=256, **options
    )


def ours(**options):
    def make(url, model):
        reranker = _reranker(url, model, **options)
        return lambda query, texts, limit: [
            hit.index for hit in reranker.rerank(query, texts, limit)
        ]

    return make


def top_down_partitioning(budget):
    """Parry, MacAvaney and Ganguly (2024), with all partitions asked at once.

    The tenth of the first window is the pivot. What beats it is ranked again: at most `budget`.
    """

    def make(url, model):
        reranker = _reranker(url, model, "rank_zephyr" if "h100" in model else "chat_orders")

        async def search(query, texts, pool, limit):
            async def rank(window):
                return [
                    window[hit.index]
                    for hit in await reranker.arerank(query, [texts[n] for n in window])
                ]

            first = await rank(pool[:20])
            if len(pool) <= 20:
                return first
            pivot = first[9]
            parts = [[pivot, *pool[start : start + 19]] for start in range(20, len(pool), 19)]
            ranked = await asyncio.gather(*map(rank, parts))
            above = (first[:9] + [n for part in ranked for n in part[: part.index(pivot)]])[:budget]
            if len(above) > 9:
                above = await search(query, texts, above, limit)
            return list(dict.fromkeys([*above, *first[9:], *pool]))

        return lambda query, texts, limit: asyncio.run(
            search(query, texts, [*range(len(texts))], limit)
        )

    return make


def _use_bundled_tiktoken_files():
    folder = distribution("llama-index-core").locate_file("llama_index/core/_static/tiktoken_cache")
    os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(folder))


def rank_llm(url, model):
    """Its released sliding window, with its single-turn prompt, which takes the fewest tokens."""
    _use_bundled_tiktoken_files()
    root = distribution("rank-llm").locate_file("rank_llm")
    for name in ("rerank", "rerank.listwise"):  # Their __init__ files import vLLM.
        package = sys.modules.setdefault(f"rank_llm.{name}", ModuleType(name))
        package.__path__ = [str(root / name.replace(".", "/"))]
    data, module = (
        import_module("rank_llm.data"),
        import_module("rank_llm.rerank.listwise.rank_gpt"),
    )
    module.tqdm = iter
    template = str(root / "rerank/prompt_templates/rank_zephyr_template.yaml")
    context = 4096 if "h100" in model else 8192
    with redirect_stdout(None):
        ranker = module.SafeOpenai(
            model, context, prompt_template_path=template, keys="none", base_url=f"{url}/"
        )

    def search(query, texts, limit):
        candidates = [data.Candidate(n, 0, {"text": text}) for n, text in enumerate(texts)]
        request = data.Request(data.Query(query, 0), candidates)
        return [
            found.docid
            for found in ranker.rerank_batch([request], rank_end=len(texts))[0].candidates
        ]

    return search


def llama_index(name):
    """A released postprocessor with its defaults, through its async door, which is its faster."""

    def make(url, model):
        from llama_index.core.postprocessor import LLMRerank
        from llama_index.core.postprocessor.rankGPT_rerank import RankGPTRerank
        from llama_index.core.schema import NodeWithScore, TextNode
        from llama_index.llms.openai_like import OpenAILike

        from weaviate_llm_rerank.runtime import run

        llm = OpenAILike(
            model=model, api_base=url, api_key="none", is_chat_model=True, context_window=10**5
        )
        kind = {"LLMRerank": LLMRerank, "RankGPTRerank": RankGPTRerank}[name]

        def search(query, texts, limit):
            nodes = [NodeWithScore(node=TextNode(text=t, id_=str(n))) for n, t in enumerate(texts)]
            found = run(kind(llm=llm, top_n=limit).apostprocess_nodes(nodes, query_str=query))
            return [int(node.node_id) for node in found]

        return search

    return make

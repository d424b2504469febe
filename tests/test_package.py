import subprocess
import sys
from pathlib import Path

import pytest

import weaviate_llm_rerank
from benchmarks.faults import fault_run
from weaviate_llm_rerank import errors

PACKAGE = Path(weaviate_llm_rerank.__file__).parent


def test_every_export_loads_and_every_error_has_one_base():
    assert all(getattr(weaviate_llm_rerank, name) for name in weaviate_llm_rerank.__all__)
    ours = [kind for name, kind in vars(errors).items() if name.endswith("Error")]
    assert len(ours) > 10 and all(issubclass(kind, errors.RerankError) for kind in ours)


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", None)
    with pytest.raises(errors.MissingExtraError, match=r"pip install .*\[vllm\]"):
        weaviate_llm_rerank.VLLMEngineBackend()


def test_a_quick_fault_run_finds_nothing_wrong():
    problems, statuses, _, _ = fault_run(300)
    assert not any(problems.values())
    assert set(statuses) == {"ok", "repaired", "partial", "fallback"}


TYPED_USE = """
from typing import TypedDict, assert_type
from weaviate import WeaviateAsyncClient, WeaviateClient
from weaviate.classes.query import GroupBy
from weaviate_llm_rerank import Reranker

class Article(TypedDict):
    year: int

class Titled(TypedDict):
    title: str

async def use(
    reranker: Reranker, client: WeaviateClient, other: WeaviateAsyncClient, by: GroupBy
) -> None:
    query = reranker.wrap(client.collections.use("A", Article), properties=["year"]).query
    assert_type(query.hybrid("q", alpha=0.5, autocut=True).objects[0].properties["year"], int)
    assert_type(query.bm25("q", return_properties=Titled).objects[0].properties, Titled)
    assert_type(query.near_text("q", group_by=by).groups["g"].rerank_score, float | None)
    assert_type(query.fetch_objects().objects[0].properties, Article)
    later = reranker.wrap(other.collections.use("A", Article), properties=["year"]).with_tenant("t")
    assert_type((await later.query.bm25("q")).report.calls, int)
    titled = await later.query.bm25("q", return_properties=Titled)
    assert_type(titled.objects[0].properties, Titled)
    assert_type(reranker.rerank("q", ["a"])[0].document, str)
    query.hybrid("q", autocutt=True)  # type: ignore[call-overload]
"""


def test_type_checkers_see_arguments_and_the_callers_types():
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "-c", TYPED_USE],
        capture_output=True,
        text=True,
        cwd=PACKAGE.parent,
    )
    assert checked.returncode == 0, checked.stdout

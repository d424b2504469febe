"""The commands when no model is named, and the demo."""

import json

import pytest

from weaviate_llm_rerank.cli import demo

from .model_server import failure
from .test_cli import at


@pytest.fixture
def no_weaviate(monkeypatch):
    def no_download():
        raise OSError

    monkeypatch.setattr(demo, "_embedded", no_download)


@pytest.fixture
def keyless(command, monkeypatch):
    pytest.importorskip("sentence_transformers", reason="needs the local extra")
    monkeypatch.delenv("RERANK_BASE_URL")
    monkeypatch.delenv("RERANK_MODEL")
    return command


def test_without_a_model_one_call_ranks_and_junk_scores_low(keyless):
    lines = "Bananas are yellow.\nThe capital of France is Paris.\nCats sleep a lot."
    code, out, _ = keyless("rerank", "What is the capital of France?", "--json", stdin=lines)
    found = json.loads(out)
    best, *junk = found["results"]
    assert (code, best["index"], found["report"]["calls"]) == (0, 1, 1)
    assert best["score"] > 0.9 and all(hit["score"] < 0.1 for hit in junk)


@pytest.mark.parametrize("first_stage", ["bm25s", "weaviate"])
def test_every_scene_of_the_keyless_demo_makes_sense(keyless, no_weaviate, first_stage, request):
    flags = at(request.getfixturevalue("real")) if first_stage == "weaviate" else []
    code, out, _ = keyless("demo", "--json", *flags)
    scenes = json.loads(out)
    ferry, fare, water, chess = (
        [hit["document"].get("properties", hit["document"])["title"] for hit in scene["results"]]
        for scene in scenes
    )
    assert code == 0
    assert ferry[0] == "Union and port sign deal" and scenes[0]["results"][0]["index"] > 0
    assert fare == ["Council approves fare rise"]
    assert water == ["Latest samples come back clean", "Boil notice lifted"]
    assert chess == []
    answers = [scene["answer"] and scene["answer"].lower() for scene in scenes]
    assert answers == ["14 march", "2.40", "yes", None]


def test_the_keyless_demo_says_how_to_bring_a_model(keyless, no_weaviate):
    code, out, _ = keyless("demo")
    assert code == 0 and "Answer: 14 March" in out and "--base-url URL" in out


def test_a_named_model_ranks_and_answers_throughout(command, model, no_weaviate, monkeypatch):
    monkeypatch.setattr(demo, "LocalBackend", None)
    code, out, err = command("demo")
    assert (code, out.count("Before"), err.count("\n")) == (0, 4, 1) and "bm25s" in err
    assert "Answer: It ends on Friday [1]." in out and "No model was named" not in out
    assert all(query in str(model.requests) for _, query, _ in demo._SCENES)


def test_the_demo_says_so_if_an_answer_fails(command, model, no_weaviate):
    model.respond = lambda body: failure(400) if "Answer the query from" in str(body) else None
    code, out, _ = command("demo")
    assert code == 3 and "Answer: none (" in out

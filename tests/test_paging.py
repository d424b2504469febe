"""What a page holds must not depend on its size, its time, or what was asked before."""

import random
from datetime import UTC, date, datetime, timedelta

import pytest
from weaviate.classes.config import Configure
from weaviate.classes.data import DataObject

from weaviate_llm_rerank import Recency, Reply, Reranker

from .judges import Judge, Scripted, documents, indexes
from .library import NOW
from .test_wrapper import numbers, wrapped


@pytest.mark.parametrize("filler", [0, 86])
@pytest.mark.parametrize("options", [{}, {"autocut": True}, {"strategy": "sliding"}])
def test_irrelevant_favourites_do_not_spoil_a_short_page(judge, options, filler):
    pool = [f"worth={10 - n} liked={10 + n}" for n in range(10)]
    pool += ["worth=0 liked=99"] * 4 + ["worth=0 liked=0"] * filler
    reranker = Reranker(judge, instructions="Prefer liked", **options)
    short = reranker.rerank("q", pool, 5)
    assert indexes(short) == indexes(reranker.rerank("q", pool, 20, cache=None))[:5]
    assert (indexes(short), short.report.status) == ([9, 8, 0, 7, 6], "ok")


@pytest.mark.parametrize(
    "options",
    [
        {"properties": ["body", "published"]},
        {"instructions": "Prefer recent"},
        {"rules": [Recency(property="published", half_life_days=1)]},
    ],
)
def test_pages_on_either_side_of_midnight_are_one_order(stand_in, options):
    times = [datetime(2027, 1, 2, 23, 59, tzinfo=UTC)]
    query = wrapped(
        stand_in, Judge(noise=40), candidates=50, clock=lambda: times[-1], **options
    ).query
    first = numbers(query.bm25("ferry", limit=10))
    times.append(times[0] + timedelta(minutes=2))
    assert sorted(first + numbers(query.bm25("ferry", limit=40, offset=10))) == list(range(50))
    assert query.bm25("ferry", limit=10).report.cached


@pytest.mark.parametrize("days", [-9, 9])
def test_another_day_is_ranked_with_its_own_ages(judge, days):
    pool = [{"text": text, "day": date(2026, 12, 3)} for text in documents([1, 2])]
    reranker = Reranker(judge, properties=["text", "day"])
    for now in (NOW, NOW + timedelta(days)):
        reranker.rerank("q", pool, clock=lambda now=now: now)
    assert f"({30 + days} days ago)" in judge.prompts[1]


def test_fresh_stories_show_their_age_in_hours(judge):
    pool = [{"at": NOW - timedelta(hours=hours)} for hours in (0.2, 1, 22, 47.5, 49, -3)]
    Reranker(judge).rerank("q", pool, properties=["at"], clock=lambda: NOW)
    ages = [line.partition("(")[2][:-2] for line in judge.prompts[0].splitlines() if "{at" in line]
    assert ages == [
        "within the hour",
        "1 hour ago",
        "22 hours ago",
        "47 hours ago",
        "2 days ago",
        "in 3 hours",
    ]


@pytest.mark.parametrize("cut_off", ["It ends", "<think>Hm"])
def test_one_long_answer_gives_ranking_no_more_room(cut_off):
    model = Scripted("[1] > [2]", Reply(cut_off, truncated=True), "It ends [1].", "[1] > [2]")
    reranker = Reranker(model, autocut=False)
    assert reranker.answer("q", ["a", "b"]).text == "It ends [1]."
    reranker.rerank("r", ["a", "b"])
    assert model.requests[-1].max_tokens == model.requests[0].max_tokens


def test_one_odd_first_token_does_not_turn_probabilities_off():
    def scored(request):
        return Reply("no", logprobs={"no": -1, "yes": -len(request.prompt) / 100})

    model = Scripted(Reply("Hm", logprobs={"Hm": -1}), "5", scored, gives_logprobs=True)
    report = (
        Reranker(model, max_concurrency=1)
        .rerank("q", ["a", "bb", "ccc"], strategy="pointwise")
        .report
    )
    assert [bool(request.choices) for request in model.requests] == [True, False, True, True]
    assert report.status == "ok" and model.gives_logprobs


def test_what_was_learnt_expires(monkeypatch):
    monkeypatch.setattr("weaviate_llm_rerank.llm.model_state._LIFETIME", 0)
    model = Scripted(Reply("<think>", truncated=True), "[2] > [1]")
    reranker = Reranker(model)
    for query in "qr":
        reranker.rerank(query, ["a", "b"])
    assert [request.max_tokens > 8000 for request in model.requests] == [False, True, False]


def test_the_nearest_autocut_wins_in_answer(judge, stand_in):
    pool = documents([1, 0])
    assert len(Reranker(judge).answer("q", pool).sources) == 1
    assert len(Reranker(judge, autocut=False).answer("q", pool).sources) == 2
    assert len(Reranker(judge, autocut=False).answer("q", pool, autocut=True).sources) == 1
    assert wrapped(stand_in, judge).answer("ferry").report.cut
    assert not wrapped(stand_in, judge, autocut=False).answer("ferry").report.cut


def test_deep_hybrid_pages_neither_repeat_nor_stop_early(real, judge):
    chance, name = random.Random(0), "RerankTestDeep"
    real.client.collections.delete(name)
    collection = real.client.collections.create(
        name, vector_config=Configure.Vectors.self_provided()
    )
    texts = ["ferry " * chance.randint(1, 9) + "word " * chance.randint(1, 99) for _ in range(500)]
    collection.data.insert_many(
        [DataObject({"body": text}, vector=[1, chance.random()]) for text in texts]
    )
    for candidates, limit in [(None, 10), (50, 25), (150, 70)]:
        query = Reranker(judge).wrap(collection, properties="body", candidates=candidates).query
        pages = [
            query.hybrid("ferry", vector=[1, 0], limit=limit, offset=n)
            for n in range(0, 350, limit)
        ]
        found = [hit.uuid for page in pages for hit in page.objects]
        assert len(set(found)) == len(found) == 350
    real.client.collections.delete(name)


def test_every_page_extends_the_pool_by_the_same_searches(stand_in, judge):
    query = wrapped(stand_in, judge).query
    for offset in (0, 20, 33):
        query.bm25("ferry", limit=7, offset=offset)
    assert [request.limit for request in stand_in.server.requests] == [20, 20, 100, 20, 100]

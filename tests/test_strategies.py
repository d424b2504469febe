import asyncio
import random
from itertools import combinations, permutations

import pytest
from hypothesis import given, strategies as st

from weaviate_llm_rerank import Reply, Reranker, errors
from weaviate_llm_rerank.kemeny import kemeny

from .judges import LINE, Judge, Scripted, best_first, documents, figure, indexes, shuffled

STRATEGIES = ["tournament", "sliding", "pointwise", "pairwise"]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("size", [2, 15, 21, 25])
def test_the_best_comes_first_from_last_place(judge, strategy, size):
    pool = documents([1] * (size - 1) + [9])
    ranking = Reranker(judge).rerank("q", pool, top_k=3, strategy=strategy)
    assert (ranking[0].index, ranking.report.status) == (size - 1, "ok")
    assert all(any(text in prompt for prompt in judge.prompts) for text in pool)


@given(st.integers(21, 300), st.data())
def test_the_top_three_are_exact_wherever_they_start(size, data):
    places = data.draw(st.lists(st.integers(0, size - 1), min_size=3, max_size=3, unique=True))
    worths = [10 - places.index(n) if n in places else 1 for n in range(size)]
    top_k = data.draw(st.sampled_from([3, 10, 25, None]))
    assert indexes(Reranker(Judge()).rerank("q", documents(worths), top_k))[:3] == places


@given(
    st.sampled_from(STRATEGIES),
    st.integers(0, 45),
    st.integers(2, 20),
    st.none() | st.integers(0, 50),
    st.randoms(),
)
def test_nothing_is_lost_or_doubled_whatever_the_model_says(strategy, size, window, top_k, chance):
    async def babble(prompt):
        return " > ".join(f"[{chance.randint(0, 22)}]" for _ in range(chance.randint(0, 4)))

    pool = [{"text": "twin"} for _ in range(size)]
    ranking = Reranker(babble).rerank(
        "q", pool, top_k, strategy=strategy, window=window, properties="text"
    )
    assert len({*indexes(ranking)}) == len(ranking) == min(size, size if top_k is None else top_k)
    assert all(hit.document is pool[hit.index] for hit in ranking)


@pytest.mark.parametrize(
    ("size", "options", "calls", "rounds"),
    [
        (20, {}, 1, 1),
        (100, {}, 7, 2),
        (100, {"samples": 3}, 8, 2),
        (1000, {}, 64, 4),
        (100, {"strategy": "sliding"}, 9, 9),
        (100, {"strategy": "sliding", "window": 40, "step": 30, "samples": 2}, 6, 3),
        (100, {"strategy": "pointwise"}, 100, 1),
        (100, {"prefilter": lambda query, texts: [figure("worth", t) for t in texts]}, 2, 1),
    ],
)
def test_calls_and_rounds(judge, size, options, calls, rounds):
    report = Reranker(judge).rerank("q", documents(shuffled(size)), 10, **options).report
    assert (report.calls, report.rounds, len(judge.prompts)) == (calls, rounds, calls)


@pytest.mark.parametrize(("strategy", "size"), [("tournament", 40), ("pairwise", 60)])
def test_a_whole_order_is_exact(judge, strategy, size):
    worths = shuffled(size)
    ranking = Reranker(judge).rerank("q", documents(worths), strategy=strategy)
    assert indexes(ranking) == best_first(worths)
    assert ranking.report.rounds <= 5


@pytest.mark.anyio
async def test_heats_really_run_side_by_side(judge):
    all_five = asyncio.Barrier(5)

    async def model(prompt):
        if "top 4" in prompt:
            await all_five.wait()
        return judge(prompt)

    ranking = await Reranker(model).arerank("q", documents(shuffled(100)), 10, deadline=10)
    assert ranking.report.status == "ok"


def test_a_model_that_only_follows_position_changes_nothing_once_voted():
    def in_order(prompt):
        return " > ".join(f"[{number}]" for number, _ in LINE.findall(prompt))

    for options in ({"samples": 2}, {"strategy": "pairwise"}):
        assert indexes(Reranker(in_order).rerank("q", documents([1] * 12), **options)) == [
            *range(12)
        ]


def test_our_own_stop_is_no_repair():
    model = Scripted(Reply("[7] > [2] > [9] > [4] > [1", truncated=True))
    ranking = Reranker(model).rerank("q", documents([1] * 20), 3)
    assert (indexes(ranking), ranking.report.status) == ([6, 1, 8], "ok")
    assert [request.max_tokens for request in model.requests] == [27]


def test_a_model_that_thinks_first_is_given_room_from_then_on():
    model = Scripted(Reply("<think>Passage [1]", truncated=True), "<think>hm</think>[2] > [1]")
    reranker = Reranker(model)
    assert (
        indexes(reranker.rerank("q", ["a", "b"]))
        == indexes(reranker.rerank("r", ["a", "b"]))
        == [1, 0]
    )
    assert [request.max_tokens > 8000 for request in model.requests] == [False, True, True]


def disagreements(order, rankings):
    return sum(r.index(a) > r.index(b) for r in rankings for a, b in combinations(order, 2))


@pytest.mark.parametrize("seed", range(40))
def test_kemeny_agrees_with_brute_force(seed):
    chance = random.Random(seed)
    items = list(range(chance.randint(2, 6)))
    rankings = [chance.sample(items, len(items)) for _ in range(chance.randint(2, 5))]

    def cost(order):
        return disagreements(order, rankings), disagreements(order, [items])

    assert cost(kemeny(rankings, items)) == min(map(cost, permutations(items)))


@given(st.permutations(range(20)), st.permutations(range(20)))
def test_what_both_finals_agree_on_stands(first, second):
    merged = kemeny([first, second], range(20))
    assert not any(disagreements(pair, [first, second]) == 2 for pair in combinations(merged, 2))


def test_sampling_is_seeded():
    judges = Judge(), Judge()
    for judge in judges:
        Reranker(judge).rerank("q", documents(shuffled(20)), samples=5)
    assert len(set(judges[0].prompts)) == 5 and set(judges[0].prompts) == set(judges[1].prompts)


def test_a_passage_that_a_filter_rejects_does_not_sink_the_final(judge):
    pool = documents([1] * 99 + [9])
    pool[0] += " poison"
    model = Scripted(
        lambda r: errors.ContentFilterError("no") if "poison" in r.prompt else judge(r.prompt)
    )
    pool[98] = "doc worth=99"
    ranking = Reranker(model).rerank("q", pool, 10)
    assert ranking.report.status == "partial"
    assert indexes(ranking)[:3] == [0, 98, 99]


def test_a_batch_keeps_its_order_under_one_cap(judge, capsys):
    active = peak = 0

    async def model(prompt):
        nonlocal active, peak
        active += 1
        peak = max(peak, active)
        await asyncio.sleep(0.02)
        active -= 1
        return judge(prompt)

    pools = [shuffled(60, seed) for seed in range(12)]
    batch = [(f"q{n}", documents(worths)) for n, worths in enumerate(pools)]
    rankings = Reranker(model, max_concurrency=6).rerank_many(batch, 3, progress=True)
    assert [indexes(ranking) for ranking in rankings] == [best_first(w)[:3] for w in pools]
    assert peak == 6
    assert "100%" in capsys.readouterr().err

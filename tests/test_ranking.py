"""What strategies ask, how judgments are combined, and what stands when some are missing."""

import json

import pytest

from weaviate_llm_rerank import MemoryCache, Profile, Reranker, errors
from weaviate_llm_rerank.prompts.profiles import PROFILES

from .judges import LINE, Scripted, best_first, documents, figure, indexes, shuffled

STRATEGIES = ["tournament", "sliding", "pointwise", "pairwise"]
WISH = "Favour the liked ones"


class Model(Scripted):
    """Orders a whole window by worth, or by "liked" if told `WISH`. Worth 0 is irrelevant."""

    def __init__(self, fails=lambda window: False, **attributes):
        super().__init__(self.reply, **attributes)
        self.fails = fails
        self.windows = []

    def reply(self, request):
        name = "liked" if WISH in request.prompt else "worth"
        lines = dict(LINE.findall(request.prompt)) or {None: request.prompt}
        self.windows.append(window := [int(t.split("doc ")[1].split()[0]) for t in lines.values()])
        if self.fails(window):
            return errors.ContentFilterError("refused")
        if None in lines:
            return str(figure(name, request.prompt))
        steps = [f"[{n}]" for n in sorted(lines, key=lambda n: -figure(name, lines[n]))]
        relevant = sum(figure(name, text) > 0 for text in lines.values())
        return " > ".join(
            [*steps[:relevant], *["CUT"] * (relevant < len(steps)), *steps[relevant:]]
        )


def in_order(prompt):
    return " > ".join(f"[{number}]" for number, _ in LINE.findall(prompt))


@pytest.mark.parametrize("size", [5, 45])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_model_that_answers_nothing_leaves_the_first_stages_order(strategy, size):
    reranker = Reranker(Model(lambda window: True), strategy=strategy)
    ranking = reranker.rerank("q", documents(shuffled(size)))
    assert (indexes(ranking), ranking.report.status) == ([*range(size)], "fallback")
    assert ranking.report.rounds == 1 or strategy == "sliding"


def test_a_sliding_window_carries_the_best_forward_and_loses_nobody():
    model = Model()
    ranking = Reranker(model, strategy="sliding", window=4).rerank("q", documents(range(1, 9)))
    assert model.windows == [[4, 5, 6, 7], [2, 3, 7, 6], [0, 1, 7, 6]]
    assert indexes(ranking) == [7, 6, 1, 0, 3, 2, 5, 4]


def test_pairs_are_asked_both_ways_and_a_disagreement_keeps_the_first_stages_order():
    model = Model()
    Reranker(model, strategy="pairwise").rerank("q", documents([1, 2]))
    assert sorted(model.windows) == [[0, 1], [1, 0]]
    for reply in ("[1] > [2]", "[2] > [1]"):
        assert indexes(Reranker(Scripted(reply), strategy="pairwise").rerank("q", ["a", "b"])) == [
            0,
            1,
        ]


def test_pairwise_sorts_no_group_that_lies_below_the_page():
    model = Model()
    ranking = Reranker(model, strategy="pairwise").rerank("q", documents(range(16, 0, -1)), 5)
    later = {index for window in model.windows[2 * (3 + 13 * 3) :] for index in window}
    assert (indexes(ranking), later) == ([0, 1, 2, 3, 4], {0, 1, 2, 3})


@pytest.mark.parametrize(("samples", "calls"), [(1, 0), (2, 2)])
def test_places_named_unasked_serve_the_next_page_unless_they_were_voted_on(samples, calls):
    reranker, worths = Reranker(Model(), samples=samples), shuffled(10)
    reranker.rerank("q", documents(worths), 1)
    longer = reranker.rerank("q", documents(worths), 2)
    assert (indexes(longer), longer.report.calls) == (best_first(worths)[:2], calls)


def test_a_tied_final_weighs_places_in_the_heats_against_the_first_stage():
    heats, worths = Model(), [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]

    def reply(request):
        return heats.reply(request) if len(heats.windows) < 2 else in_order(request.prompt)

    ranking = Reranker(Scripted(reply), window=8).rerank("q", documents(worths), 4)
    assert indexes(ranking) == [8, 9, 6, 7]


def test_a_failed_final_leaves_the_heats_order_and_is_not_asked_again():
    model = Model(lambda window: len(window) == 8)
    ranking = Reranker(model, window=8).rerank("q", documents(range(1, 11)), 4)
    assert (indexes(ranking), ranking.report.status) == ([8, 9, 6, 7], "partial")
    assert ranking.report.rounds == 2


def test_a_final_that_fails_twice_still_gives_a_page():
    model = Model(lambda window: window != [1, 3, 5, 7, 9])
    ranking = Reranker(model, window=8).rerank("q", documents(range(1, 11)), 4)
    assert (indexes(ranking), ranking.report.rounds) == ([0, 9, 2, 7], 3)


@pytest.mark.parametrize(
    ("size", "window", "seed", "calls"),
    [(16, 8, 0, 6), (16, 8, 4, 8), (24, 8, 0, 12), (12, 4, 6, 13)],
)
def test_a_deep_order_is_refined_where_a_passage_may_belong_across_a_seam(
    size, window, seed, calls
):
    worths = shuffled(size, seed)
    ranking = Reranker(Model(), window=window).rerank("q", documents(worths))
    assert (indexes(ranking), ranking.report.calls) == (best_first(worths), calls)


@pytest.mark.parametrize(
    ("size", "top_k", "starts"),
    [(17, None, [0, 0, 4, 8, 12]), (18, None, [0, 0, 4, 8, 12, 16]), (18, 8, [0, 0, 4, 8])],
)
def test_a_settled_order_takes_one_look_at_each_seam_and_votes_only_on_the_top(size, top_k, starts):
    heats, finals = Model(), Model()
    model = Scripted(*[heats.reply] * 5, finals.reply)  # Three heats, and then two.
    Reranker(model, window=8).rerank("q", documents(range(size, 0, -1)), top_k)
    assert sorted(map(min, finals.windows)) == starts


def test_one_failed_final_does_not_waste_those_beside_it():
    worths = [16, 15, 14, 13, 12, 11, 10, 9, 8, 4, 7, 3, 6, 2, 5, 1]
    model = Model(lambda window: {0, 1} <= set(window))
    ranking = Reranker(model, window=8).rerank("q", documents(worths))
    assert (indexes(ranking), ranking.report.status) == (best_first(worths), "partial")


@pytest.mark.parametrize(
    ("one", "other", "kept"),
    [
        ("[1] > CUT", "[2] > CUT", [0]),
        ("[1] > CUT", "[2] > [1]", [0, 1]),
        ("[1] > CUT", "[1] > CUT", [0, 1]),
    ],
)
def test_a_tied_vote_on_relevance_keeps_the_passage(one, other, kept):
    reranker = Reranker(lambda prompt: one if "[1] a" in prompt else other, samples=2)
    assert indexes(reranker.rerank("q", ["a", "b"], autocut=True)) == kept


def test_two_votes_of_three_make_a_passage_irrelevant():
    model = Model()

    def reply(request):
        honest = model.reply(request)
        return "[1] > [2] > CUT" if model.windows[-1] == [0, 1, 2] else honest

    ranking = Reranker(Scripted(reply), samples=3).rerank("q", documents([1, 0, 0]), autocut=True)
    assert (indexes(ranking), ranking.report.calls) == ([0], 3)


def test_a_model_that_always_picks_the_last_changes_nothing_once_voted():
    assert indexes(Reranker(Scripted("[2] > [1]"), samples=2).rerank("q", ["a", "b"])) == [0, 1]


def test_heats_give_short_answers_but_may_name_a_whole_page_to_find_the_cut():
    def room(size, top_k, **options):
        model = Model()
        Reranker(model).rerank("q", documents(shuffled(size)), top_k, **options)
        return model.requests[0].max_tokens

    assert room(100, 10) == room(20, 4)
    assert room(100, 10, autocut=True) == room(20, 10, autocut=True)


def liked(*pairs):
    return [f"doc {n} worth={worth} liked={like}" for n, (worth, like) in enumerate(pairs)]


def test_preferences_order_a_large_pool_even_if_relevance_goes_unanswered():
    model, likes = Model(), shuffled(30)
    refusal = errors.ContentFilterError("refused")
    reranker = Reranker(Scripted(lambda r: model.reply(r) if WISH in r.prompt else refusal))
    ranking = reranker.rerank("q", liked(*((1, like) for like in likes)), 3, instructions=WISH)
    assert (indexes(ranking), ranking.report.status) == (best_first(likes)[:3], "partial")


def test_a_page_of_irrelevant_favourites_is_refilled_and_an_earlier_repair_is_still_reported():
    model = Model()

    def reply(request):
        """At first it names only its favourite, and names that twice."""
        honest = model.reply(request)
        return "[1] > [1]" if WISH in request.prompt and 0 in model.windows[-1] else honest

    reranker = Reranker(Scripted(reply), instructions=WISH, guard=0, autocut=True)
    ranking = reranker.rerank("q", liked((0, 9), (2, 1), (1, 2)), 1)
    assert (indexes(ranking), ranking.report.status) == ([2], "repaired")


def test_a_judge_that_only_grades_reviews_one_passage_at_a_time():
    judge = Model(profile=Profile(system=None, pointwise="{query}\n{passage}"))
    reranker = Reranker(Model(), judge=judge, strategy="pairwise", autocut=True)
    assert indexes(reranker.rerank("q", documents([8, 0, 9]))) == [2, 0]
    assert sorted(judge.windows) == [[0], [1], [2]]
    assert not any(LINE.search(request.prompt) for request in judge.requests)


def test_a_later_page_asks_nothing_more_about_what_was_cut():
    model, pool = Model(), documents([1, 0, 2, 0, 3, 0])
    reranker = Reranker(model, strategy="pairwise", autocut=True)
    reranker.rerank("q", pool, 1)
    model.windows.clear()
    assert indexes(reranker.rerank("q", pool)) == [4, 2, 0]
    assert {index for window in model.windows for index in window} == {0, 2}


@pytest.mark.parametrize(
    ("worths", "autocut", "calls"),
    [
        ([3, 2, 1], False, 0),
        ([4, 3, 2, 1], False, 2),
        ([3, 2, 1], True, 1),
    ],
)
def test_the_last_passage_needs_no_call_unless_it_may_be_irrelevant(worths, autocut, calls):
    reranker = Reranker(Model(profile=PROFILES["chat_orders"]), samples=2, autocut=autocut)
    reranker.rerank("q", documents(worths), 2)
    ranking = reranker.rerank("q", documents(worths))
    assert (indexes(ranking), ranking.report.calls) == (best_first(worths), calls)


def test_a_guarded_ranking_of_a_small_pool_is_cached():
    reranker, pool = Reranker(Model(), instructions=WISH), liked((2, 1), (1, 2))
    assert [reranker.rerank("q", pool).report.cached for _ in range(2)] == [False, True]


@pytest.mark.parametrize(
    "damage",
    [{"order": [0, 0, 1]}, {"ranked_depth": 4}, {"cut": 4}, {"cut": -1}, {"leaders": [3]}],
)
def test_a_stored_order_that_does_not_fit_its_pool_is_a_miss(damage):
    class Damaged(MemoryCache):
        async def get(self, key):
            text = await super().get(key)
            return text and json.dumps(json.loads(text) | damage)

    reranker = Reranker(Model(), cache=Damaged())
    first, second = (reranker.rerank("q", documents([1, 3, 2])) for _ in range(2))
    assert (indexes(first), indexes(second), second.report.calls) == ([1, 2, 0], [1, 2, 0], 1)


class Scorer:
    """A prefilter with a name, so that its scores are cached."""

    def __init__(self, name="by-worth"):
        self.name = name
        self.queries = []

    def __call__(self, query, texts):
        self.queries.append(query)
        return [figure("worth", text) for text in texts]


def test_a_prefilters_scores_are_kept_for_its_name_query_and_texts():
    reranker, scorer, other = Reranker(Model(), window=2), Scorer(), Scorer("other")
    for query, worths in [("q", [1, 2, 3]), ("q", [1, 2, 3]), ("r", [1, 2, 3]), ("q", [3, 2, 1])]:
        ranking = reranker.rerank(query, documents(worths), prefilter=scorer)
        assert indexes(ranking) == best_first(worths)
    reranker.rerank("q", documents([1, 2, 3]), prefilter=other)
    assert (scorer.queries, other.queries) == (["q", "r", "q"], ["q"])


def test_prefilters_without_a_name_never_share_scores():
    reranker = Reranker(Model(), when=False)
    prefilters = [lambda query, texts: [1, 2], lambda query, texts: [2, 1]]
    orders = [indexes(reranker.rerank("q", ["a", "b"], prefilter=each)) for each in prefilters]
    assert orders == [[1, 0], [0, 1]]


def test_a_function_may_give_every_passage_one_score():
    reranker = Reranker(Model(), window=2, prefilter=lambda query, texts: [0] * len(texts))
    ranking = reranker.rerank("q", documents([1, 2, 3]))
    assert (indexes(ranking), ranking.report.status) == ([1, 0, 2], "ok")


@pytest.mark.parametrize(
    ("prefilter", "cause"),
    [
        (lambda query, texts: 1 / 0, "ZeroDivisionError"),
        (lambda query, texts: [1], "1 scores for 3"),
        (lambda query, texts: [float("inf")] * 3, "finite"),
    ],
)
def test_the_report_says_how_a_prefilter_failed(prefilter, cause):
    ranking = Reranker(Model(), window=2, prefilter=prefilter).rerank("q", documents([1, 2, 3]), 1)
    assert (indexes(ranking), ranking.report.status) == ([2], "partial")
    assert cause in ranking.report.reason


def test_autocut_drops_what_the_prefilter_pruned_and_says_that_more_may_be_relevant():
    reranker = Reranker(Model(), window=2, prefilter=Scorer(), autocut=True)
    ranking = reranker.rerank("q", documents([1, 2, 3, 4]))
    assert (indexes(ranking), indexes(ranking.dropped)) == ([3, 2], [1, 0])
    assert ranking.report.status == "ok" and "all 2 candidates" in ranking.report.reason
    assert reranker.rerank("q", documents([1, 2, 3, 4]), 2).report.reason is None


@pytest.mark.parametrize(
    ("query", "pool", "options", "reason"),
    [
        (" ", ["a", "b"], {}, "no query"),
        ("q", [], {}, "no candidates"),
        ("q", ["", ""], {}, "no text"),
        ("q", ["a"], {}, "only one"),
        ("q", ["a", "b"], {"top_k": 0}, "outside"),
        ("q", ["a", "b"], {"when": False}, "`when`"),
        ("q", ["a", "b"], {"when": lambda query: query != "q"}, "`when`"),
    ],
)
def test_a_skipped_query_says_why(query, pool, options, reason):
    report = Reranker(Model()).rerank(query, pool, **options).report
    assert (report.status, report.calls) == ("skipped", 0) and reason in report.reason


@pytest.mark.parametrize(
    ("grade", "options", "kept", "status"),
    [
        ("7", {}, 2, "fallback"),
        ("0", {}, 2, "ok"),
        ("7", {"autocut": True}, 2, "ok"),
        ("0", {"autocut": True}, 0, "ok"),
    ],
)
def test_one_grade_for_all_is_a_failure_unless_it_says_what_is_relevant(
    grade, options, kept, status
):
    ranking = Reranker(Scripted(grade), strategy="pointwise").rerank("q", ["a", "b"], **options)
    assert (len(ranking), ranking.report.status) == (kept, status)
    assert ("same score" in str(ranking.report)) == (status == "fallback")


def test_a_passage_without_a_grade_keeps_its_place():
    model = Model(lambda window: window == [1])
    ranking = Reranker(model, strategy="pointwise").rerank("q", documents([1, 9, 2, 3]))
    assert (indexes(ranking), ranking.report.status) == ([3, 1, 2, 0], "partial")


def test_a_repair_is_reported_from_the_cache_too():
    reranker = Reranker(Scripted("[2] > [2] > [1]"))
    first, second = (reranker.rerank("q", ["a", "b"]).report for _ in range(2))
    assert (first.status, second.status, second.cached) == ("repaired", "repaired", True)
    assert "repair" in first.reason


def test_a_repair_on_the_first_page_is_reported_with_the_longer_one():
    reranker = Reranker(Scripted("3:90 3:90", "2:80 1:70"), autocut=True)
    reranker.rerank("q", list("abc"), 1)
    ranking = reranker.rerank("q", list("abc"), 5)
    assert (indexes(ranking), ranking.report.status) == ([2, 1, 0], "repaired")


def test_a_query_that_when_accepts_is_ranked():
    reranker = Reranker(Model(), when=lambda query: query == "q")
    assert indexes(reranker.rerank("q", documents([1, 2]))) == [1, 0]


def test_a_report_names_each_cause_once_and_no_more_than_three():
    model = Scripted(*map(errors.ContentFilterError, ["one", "one", "two", "three", "four"]))
    reranker = Reranker(model, strategy="pointwise", max_concurrency=1)
    assert reranker.rerank("q", list("abcde")).report.reason == "one; two; three"

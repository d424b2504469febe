"""What each rule matches, how far it moves a passage, and how rules and the guard combine."""

from datetime import UTC, date, datetime, timedelta
from uuid import UUID

import pytest

from weaviate_llm_rerank import Bury, Demote, Pin, Prefer, Recency, Reranker, errors, load_rules

from .judges import indexes
from .test_ranking import Model

NOON = datetime(2027, 1, 2, 12, tzinfo=UTC)
TAGGED = {"property": "tag", "value": "x"}


def ruled(tags, rules, top_k=None, *, worths=None, **options):
    """Unless `worths` says otherwise, the model keeps the order given."""
    worths = worths or range(len(tags), 0, -1)
    pool = [
        {"text": f"doc {index} worth={worth}", "tag": tag}
        for index, (worth, tag) in enumerate(zip(worths, tags, strict=True))
    ]
    reranker = Reranker(Model(), properties="text", clock=lambda: NOON, guard=0)
    return reranker.rerank("q", pool, top_k, rules=rules, **options)


def place_of(index, ranking):
    return indexes(ranking).index(index)


def recency(half_life_days=30, **fields):
    return Recency(property="tag", half_life_days=half_life_days, **fields)


@pytest.mark.parametrize(
    ("rules", "shift"),
    [
        ([Prefer(**TAGGED)], 10),
        ([Demote(**TAGGED)], -10),
        ([Prefer(**TAGGED, weight=0.5)], 5),
        ([Demote(**TAGGED, weight=0.5)], -5),
        ([Prefer(**TAGGED, weight=50)], 10),
        ([Prefer(**TAGGED), Prefer(**TAGGED)], 10),
        ([Prefer(**TAGGED, weight=3), Demote(**TAGGED)], 5),
        ([Prefer(**TAGGED), Pin(property="tag", value="other")], 10),
    ],
)
def test_rules_share_max_shift_by_their_weights(rules, shift):
    assert place_of(12, ruled("-" * 12 + "x" + "-" * 12, rules, window=25)) == 12 - shift


@pytest.mark.parametrize(
    ("days", "weight", "shift"),
    [(0, 1, 5), (-300, 1, 5), (2, 1, 0), (4, 1, -2), (900, 1, -5), (0, 0.5, 2)],
)
def test_recency_is_neutral_at_its_half_life_and_the_future_counts_as_now(days, weight, shift):
    tags = [None] * 7 + [NOON - timedelta(days)] + [None] * 7
    assert place_of(7, ruled(tags, [recency(2, weight=weight)])) == 7 - shift


def test_recency_takes_the_newest_of_several_dates():
    assert indexes(ruled([None, ["2001-01-01", "soon", "2027-01-02"]], [recency()])) == [1, 0]


def test_recency_stands_still_within_an_hour():
    rules, late = [recency(1 / (24 * 3600))], NOON + timedelta(minutes=59, seconds=59)
    assert indexes(ruled([None, NOON], rules, clock=lambda: late)) == [1, 0]


def test_blank_dates_are_no_mistake():
    assert indexes(ruled(["", None], [recency()])) == [0, 1]


@pytest.mark.parametrize(
    ("value", "held", "matches"),
    [
        (5, "5", True),
        ("5", 5.0, True),
        (5.5, 5, False),
        (True, "TRUE", True),
        ("false", False, True),
        (True, 1, False),
        ("staff", "Staff", False),
        (date(2027, 1, 2), "2027-01-02T01:00:00+01:00", True),
        (UUID(int=7), str(UUID(int=7)), True),
        (["a", "b"], ["c", "b"], True),
    ],
)
def test_a_value_matches_however_a_file_spells_it(value, held, matches):
    ranking = ruled(["-", held], [Pin(property="tag", value=value)])
    assert indexes(ranking) == ([1, 0] if matches else [0, 1])


def test_pins_follow_their_rules_and_then_the_model():
    rules = [Pin(property="tag", value="a"), Pin(property="tag", value="b")]
    assert indexes(ruled("-baa", rules, worths=[9, 8, 1, 2])) == [3, 2, 1, 0]


def test_the_first_pin_or_burial_decides_and_a_hit_names_the_rules_that_touched_it():
    pinned = ruled("-x-", [Pin(**TAGGED), Bury(**TAGGED), Demote(**TAGGED)])
    assert (indexes(pinned), pinned[0].rules) == ([1, 0, 2], ("pin tag=x", "demote tag=x"))
    assert indexes(ruled("-x-", [Bury(**TAGGED), Pin(**TAGGED)])) == [0, 2, 1]


def test_no_preference_lifts_an_irrelevant_passage_over_a_relevant_one():
    assert indexes(ruled("-x-", [Prefer(**TAGGED)], worths=[2, 0, 1], guard=3)) == [0, 2, 1]


@pytest.mark.parametrize(
    ("guard", "order", "acted"),
    [
        (0, [1, 2, 3, 0], False),
        (2, [1, 0, 2, 3], True),
        (3, [1, 2, 0, 3], True),
        (4, [1, 2, 3, 0], False),
    ],
)
def test_the_guard_lifts_the_best_answer_no_further_than_it_must(guard, order, acted):
    ranking = ruled("x---", [Demote(**TAGGED)], guard=guard)
    assert (indexes(ranking), ranking.report.guard_acted) == (order, acted)


def test_the_guard_protects_the_best_that_is_not_buried_and_stays_behind_pins():
    rules = [Bury(property="tag", value="b"), Pin(property="tag", value="p"), Demote(**TAGGED)]
    assert indexes(ruled("bx-pp", rules, guard=1)) == [3, 4, 1, 2, 0]


def test_pins_and_the_guard_find_their_passages_after_a_prefilter():
    options = {"window": 3, "prefilter": lambda query, texts: range(len(texts))}
    assert indexes(ruled("x--x", [Pin(**TAGGED)], **options)) == [3, 0, 1, 2]
    assert indexes(ruled("-x--", [Demote(**TAGGED)], guard=1, **options)) == [1, 2, 3, 0]


def test_a_rules_file_with_a_misnamed_list_is_named(tmp_path):
    (path := tmp_path / "desk.json").write_text('{"rule": []}')
    with pytest.raises(errors.ConfigError, match=r"desk\.json.*rules"):
        load_rules(path)

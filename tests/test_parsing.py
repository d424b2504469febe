import sys

import pytest
from hypothesis import given, strategies as st

from weaviate_llm_rerank import Reranker
from weaviate_llm_rerank.prompts.read_grade import read_grade
from weaviate_llm_rerank.prompts.read_ranking import read_ranking

from .judges import indexes


def outcome(reply, size=5):
    ranking = Reranker(lambda prompt: reply).rerank("q", list("ABCDEFGH"[:size]))
    return "".join(hit.document for hit in ranking), ranking.report.status


def test_a_whole_ranking_needs_no_repair():
    assert outcome("[3] > [1] > [2] > [5] > [4]\n") == ("CABED", "ok")


@pytest.mark.parametrize(
    ("reply", "order"),
    [
        ("[0] > [2]", "BACDE"),
        ("[4] > [0] > [2] > [1] > [3]", "EACBD"),
        ("[3]", "CABDE"),
        ("[2] > [2] > [9] > [5]", "BEACD"),
        ("Here are the 5 passages: [3] > [1] > [2] > [4] > [5]", "CABDE"),
        ("1. [4]\n2. [5]\n3. [1]", "DEABC"),
        ("1. [4] 2. [5] 3. [1]", "DEABC"),
        ("1) Passage 5: the 2 dates match\n2) Passage 3: 4 years old", "ECABD"),
        ("[2] > [3] > [1]. Overall, 2 wins by 4 m².", "BCADE"),
        ("<thinking>[1] > [2]?</thinking>[5] > [4]", "EDABC"),
        ("[1] > [2] > [3] seems off</think>[5] > [4]", "EDABC"),
        ('{"why": "3 reasons", "order": ["[4]", "[2]"]}', "DBACE"),
        ('[{"id": 1, "score": 0.2}, {"id": 4, "score": 0.9}]', "DABCE"),
        ('{"ranking": [5, 3, 2', "ECBAD"),
        ("[1] - 2: vague\n[2] - 9: exact\n[3] - 5: partial", "BCADE"),
        ("| Rank | Passage |\n|---|---|\n| 1 | [4] |\n| 2 | [3] |", "DCABE"),
        ("The format is like [1] > [2]. So:\n[5] > [3]", "ECABD"),
        ("[1] > [2] > [3]\nNo, wait:\n[3] > [2]", "CBADE"),
        ("[5] > [1]\nAnd the rest:\n[4] > [3] > [2]", "EADCB"),
        ("Passages [1], [2] and [3] are off topic.\n[5] > [4]", "EDABC"),
        ("The best is [4], followed by [2].", "DBACE"),
        ("[5] (from 2024) > [3] (2 days old)", "ECABD"),
        ("[2] is not relevant. The most relevant is [3].", "CABDE"),
        ("Passage [2] is the least relevant; the best is [4].", "DABCE"),
        ("[5] > [2, 4] > [1]", "EBDAC"),
        ("[3] < [2] < [5]", "EBCAD"),
        ("【４】＞【２】", "DBACE"),
        ("$\\boxed{4 > 5}$", "DEABC"),
        ("[5] > [4] > [3", "EDABC"),
    ],
)
def test_a_malformed_ranking_is_mended(reply, order):
    assert outcome(reply) == (order, "repaired")


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "<think>[3] > [2], or maybe",
        "Rate limit reached. Please try again in 3 seconds.",
        "Error 503: upstream failed after 2 tries",
        '{"error": {"code": 3, "message": "step 2 failed"}}',
        "I cannot rank passage [3].",
        "Send them, and I will answer in the format [2] > [1].",
        "[9] > [7]",
        "CUT",
    ],
)
def test_no_ranking_is_a_reported_fallback(reply):
    assert outcome(reply) == ("ABCDE", "fallback")


def test_a_grade_in_words_leaves_the_others_their_own():
    grades = {"A": "2", "B": "splendid", "C": "Score: 9/10", "D": "seven"}

    def model(prompt):
        return grades[prompt.partition("Passage: ")[2][0]]

    ranking = Reranker(model).rerank("q", list(grades), strategy="pointwise")
    assert (indexes(ranking), ranking.report.status) == ([2, 1, 3, 0], "partial")


@pytest.mark.parametrize("reply", ["try again in 3 seconds", "503", "I'd rather not", "42"])
def test_a_stray_number_is_no_grade(reply):
    assert read_grade(reply) is None


PIECES = ["[", "]", " > ", "<", "1", "2", "17", "0", "\n", "1. ", "CUT", "<think>", "</think>", "{"]
PIECES += [
    '"id":',
    "}",
    ",",
    " ",
    "(",
    ")",
    "Passage ",
    "²",
    "٣",
    "-",
    "|",
    "score: ",
    '"',
    "9" * 30,
]


@given(
    st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=60),
    st.integers(1, 20),
    st.booleans(),
)
def test_any_reply_gives_distinct_known_passages_or_nothing(pieces, size, truncated):
    reading = read_ranking("".join(pieces), size, truncated=truncated)
    order = reading.order if reading else []
    assert len(set(order)) == len(order) and set(order) <= set(range(size))
    assert 0 <= (read_grade("".join(pieces)) or 0) <= 1


@given(
    st.integers(3, 20).flatmap(lambda size: st.permutations(range(size))),
    st.sampled_from(["[{}]", "{}", "Passage {}", "**[{}]**"]),
    st.sampled_from([" > ", ">", " → ", ", "]),
    st.sampled_from(["", "My top 3 of 20:\n", "<think>[2] > [1]</think>", "```\n"]),
    st.sampled_from(["", "\n\nPassage [1] dates from 2019.", "\n```"]),
)
def test_an_order_survives_any_dressing(order, item, link, before, after):
    reply = before + link.join(item.format(n + 1) for n in order) + after
    assert read_ranking(reply, len(order)).order == list(order)


@pytest.mark.parametrize(
    "unit", ["[1] > ", "[1] > [2]\n", "1. [2]\n", "<think>", "(3 ", '{"', "[2], "]
)
def test_work_grows_in_step_with_the_reply(unit):
    def steps(repeats):
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            read_ranking("x " + unit * repeats, 20)
        finally:
            sys.setprofile(None)
        return len(events)

    assert steps(4000) <= 11 * steps(400)

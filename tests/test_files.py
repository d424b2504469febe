from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from weaviate_llm_rerank.errors import InputError
from weaviate_llm_rerank.evaluation.judgments import read_qrels, read_queries, read_run
from weaviate_llm_rerank.files import read_documents


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'title,text\nCafé,"one, two"\nB,three\n'),
        ("a.CSV", "\ufeffTitle; TEXT \r\nCafé;one, two\r\n;\r\n\r\nB;three"),
        ("a.csv", 'sep=,\nMy export\n\n"title","text",\nCafé,"one, two",\nB,three,\n'),
        ("a.tsv", "title\ttext\nCafé\tone, two\nB\tthree\n"),
        (
            "a.jsonl",
            '\ufeff{"Title": "Café", "Text": "one, two"}\r\n\r\n{"title": "B", "text": "three"}',
        ),
        ("a.json", '[{"title": "Café", "text": "one, two"},\n {"title": "B", "text": "three"}]'),
    ],
)
def test_documents_as_people_save_them(saved, name, content):
    expected = [{"title": "Café", "text": "one, two"}, {"title": "B", "text": "three"}]
    assert read_documents(saved(name, content), None, ()) == (expected, ["title", "text"])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "text\nCafé".encode("cp1252"), "UTF-8"),
        ("a.csv", "text\nCafé".encode("utf-16-le"), "UTF-8"),
        ("a.csv", "id,text\n1,one, two", "line 2: more cells"),
        ("a.csv", 'id,text\n1,"one\n2,two', "broken quoting"),
        ("a.csv", "id,body\n1,one", "'text'"),
        ("a.csv", "text,Text\none,two", "same name"),
        ("a.jsonl", '{"text": "a"}\n{"text": ', "line 2"),
        ("a.jsonl", '{"body": "a"}', "--property"),
    ],
)
def test_a_broken_file_names_the_cause(saved, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_documents(saved(name, content), None, ())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("qrels.tsv", "query-id\tcorpus-id\tscore\nq1\t007\t2\n"),
        ("qrels.txt", "q1 0 007 2\r\n\r\n"),
        ("qrels.tsv", "q1\t0\t007\t2\n"),
        ("sheet.csv", "\ufeffQuery ID;Doc ID;Relevance;Note\r\nq1;007;2.0;good\r\n;;;\r\n"),
    ],
)
def test_judgments_in_every_form(saved, name, content):
    assert read_qrels(saved(name, content)) == {"q1": {"007": 2}}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.jsonl", '{"_id": "1", "text": "why"}'),
        ("q.tsv", "1\twhy\n"),
        ("q.csv", "ID,Query\n1,why\n"),
    ],
)
def test_queries_in_every_form(saved, name, content):
    assert read_queries(saved(name, content)) == {"1": "why"}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=400)
@given(
    st.sampled_from(["a.csv", "a.tsv", "a.json", "a.jsonl", "a.txt"]),
    st.lists(
        st.sampled_from([*'\n\r,;\t"{}[]: 1é', "text", "qid", "docno", "score", "nan", '{"text":'])
    ),
)
def test_any_file_is_read_or_refused_with_our_error(saved, name, pieces):
    path = saved(name, "".join(pieces))
    for read in (
        read_qrels,
        read_queries,
        read_run,
        lambda p: dict(enumerate(read_documents(p, None, ())[0])),
    ):
        with suppress(InputError):
            assert isinstance(read(path), dict)

import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from weaviate_llm_rerank import load_rules
from weaviate_llm_rerank.errors import InputError
from weaviate_llm_rerank.evaluation.judgments import read_qrels, read_queries, read_run
from weaviate_llm_rerank.files.documents import Wanted, read_documents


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
    found = read_documents(saved(name, content), None, Wanted())
    assert (found.rows, found.properties) == (expected, ["title", "text"])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"PK\x03\x04\x14\x00\x81\x9d", "UTF-8"),
        ("a.csv", "one\ntwo\ntext\nthree", "header or a value"),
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
        read_documents(saved(name, content), None, Wanted())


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
        lambda p: dict(enumerate(read_documents(p, None, Wanted()).rows)),
    ):
        with suppress(InputError):
            assert isinstance(read(path), dict)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["Café “Süd” – €5", "½", "ÅÄÖ", "£5 °C"])
def test_every_file_is_read_as_excel_and_notepad_save_it(command, saved, encoding, text):
    saved(
        "r.toml", f'[[rules]]\ntype = "pin"\nproperty = "text"\nvalue = "{text}"'.encode(encoding)
    )
    saved("c.toml", f'# {text}\r\n[options]\r\nrules = "r.toml"'.encode(encoding))
    table = f"id\ttext\r\n1\tworth=9\r\n2\t{text}\r\n".encode(encoding)
    out = command("rerank", "q", "--config", "c.toml", "--json", stdin=table)[1]
    assert json.loads(out)["results"][0]["document"] == {"id": "2", "text": text}
    assert load_rules("r.toml")[0].value == text


@pytest.mark.parametrize(
    ("name", "content", "count"),
    [
        ("q.txt", "why\nhow, and when\nquestion\ntext\n", 4),
        ("q.txt", "Question\nwhy, and how\nwhen\n", 2),
        ("q.tsv", "1\twhy\n2\tquestion\n3\thow\n", 3),
        ("q.tsv", "a\tquestion\nb\thow\n", 2),
        ("q.txt", "Ours\nid\tquestion\n1\twhy\n", 1),
        ("q.csv", "question\nwhy\nquestion\n", 2),
    ],
)
def test_a_query_is_never_taken_for_a_header(saved, name, content, count):
    assert len(read_queries(saved(name, content))) == count


@pytest.mark.parametrize(
    ("lines", "flags"),
    [
        (["Well, 1,000 came", "Rain, they said", "It ends", "Rovers won"], []),
        (["It ends", "We call, text, or write", "Rovers won, finally", "Rain, wind, snow"], []),
        (["one", "two, they said", "text", "three"], ["-p", "text"]),
    ],
)
def test_sentences_are_not_a_table(command, lines, flags):
    out = command("rerank", "q", "--json", *flags, stdin="\n".join(lines))[1]
    assert [hit["document"]["text"] for hit in json.loads(out)["results"]] == lines


@pytest.mark.parametrize(
    ("dates", "outcome"),
    [
        (["2020-01-05", "5/1/2019", "12/31/2026"], "2019-05-01"),
        (["2020-01-05", "5/1/2019", "31/12/2026"], "2019-01-05"),
        (["TBD", "5.1.19 14:30", "31.12.26"], "2019-01-05"),
        (["0000-00-00", "Sat 5/1/2019", "10:30 31/12/2026"], "2019-01-05"),
        (["", "Jan 5, 2019", "2026/12/31"], "2019-01-05"),
        (["2020-01-05", "5/1/2019", "2026-12-31"], "line 3: day '5/1/2019' could have"),
        (["31/1/2020", "5/1/2019", "12/31/2026"], "line 3: day '5/1/2019' could have"),
        (["2020-01-05", "43470", "2026-12-31"], "line 3: day '43470' is not a date"),
        (["2020-01-05", "5 May", "2026-12-31"], "line 3: day '5 May' is not a date"),
    ],
)
def test_dates_under_a_recency_rule_are_read_or_their_row_is_named(
    command, model, saved, dates, outcome
):
    saved("r.json", '[{"type": "recency", "property": "day", "half_life_days": 3000}]')
    table = "text,day\n" + "".join(f'worth=1,"{day}"\n' for day in dates)
    flags = "--rules r.json -p text -p day --json"
    code, out, err = command("rerank", "q", *flags.split(), stdin=table)
    assert outcome in (err if code else str(model.requests))
    assert code or json.loads(out)["results"][0]["document"]["day"] == dates[2]

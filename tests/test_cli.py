import io
import json
import subprocess
import sys

import pytest

from weaviate_llm_rerank.cli import demo
from weaviate_llm_rerank.cli.app import main

from .judges import best_first
from .library import WORTHS
from .model_server import completion, failure


@pytest.fixture
def command(model, monkeypatch, capsys, tmp_path):
    """Runs a command against the loopback model: (exit code, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RERANK_BASE_URL", model.url)
    monkeypatch.setenv("RERANK_MODEL", "some-model")

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["weaviate-llm-rerank", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


def at(site):
    return [
        "--weaviate",
        f"http://{site.server.host}:{site.server.port}",
        "--grpc-port",
        site.server.grpc_port,
    ]


@pytest.mark.parametrize("arguments", [["--help"], ["eval", "--help"]])
def test_help_loads_neither_sdk(arguments):
    script = (
        "import sys; from weaviate_llm_rerank.cli.app import app\n"
        f"app({arguments}, standalone_mode=False)\n"
        "sys.exit(bool({'weaviate', 'openai', 'weaviate_llm_rerank.core'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_rerank_reads_standard_input(command):
    code, out, _ = command(
        "rerank", "q", "--json", "--autocut", stdin="worth=1\n\nworth=0\nworth=5\n"
    )
    assert (code, [hit["document"]["text"] for hit in json.loads(out)["results"]]) == (
        0,
        ["worth=5", "worth=1"],
    )


def test_a_config_file_is_overridden_by_flags(command, model, tmp_path, monkeypatch):
    monkeypatch.delenv("RERANK_MODEL")
    (tmp_path / "c.toml").write_text(
        '[model]\nname = "filed"\n[options]\nrules = "r.json"\ncache = false\n'
    )
    (tmp_path / "r.json").write_text('[{"type": "pin", "property": "id", "value": 1}]')
    (tmp_path / "d.csv").write_text("ID;Text\n1;worth=1\n2;worth=2\n")
    assert "pin id=1" in command("rerank", "q", "d.csv", "--config", "c.toml")[1]
    command("rerank", "q", "d.csv", "--config", "c.toml", "--model", "flagged")
    assert [body["model"] for body in model.requests] == ["filed", "flagged"]


def test_errors_take_one_line_and_have_their_own_exit_codes(command, model):
    assert command("rerank", "q", "none.csv") == (
        2,
        "",
        "error: cannot read none.csv: No such file or directory\n",
    )
    model.script(failure(401), completion("no"))
    assert command("rerank", "q", stdin="a\nb") == (
        1,
        "",
        "error: the API key is missing or was refused (HTTP 401)\n",
    )
    code, out, _ = command("rerank", "q", stdin="a\nb")
    assert code == 3 and "fallback" in out


def test_search_shows_before_and_after(command, site):
    arguments = [
        "search",
        "ferry",
        *at(site),
        "-c",
        site.name,
        "-p",
        "body",
        "--search",
        "bm25",
        "-k",
        2,
    ]
    found = json.loads(command(*arguments, "--json")[1])
    assert [hit["index"] for hit in found["before"]] == [0, 1]
    assert [hit["index"] for hit in found["results"]] == best_first(WORTHS[:20])[:2]
    assert "Before" in command(*arguments)[1]


def test_check_tells_a_working_set_up_from_a_broken_one(command, model, stand_in):
    model.respond = lambda body: completion("[3] > [1] > [2]")
    code, out, _ = command("check", *at(stand_in), "-c", "Article", "--json")
    assert (code, [finding["ok"] for finding in json.loads(out)][:3]) == (0, [True, True, False])
    model.respond = lambda body: failure(404)
    code, out, _ = command("check", *at(stand_in))
    assert code == 1 and "no such model" in out


@pytest.fixture
def beir(tmp_path):
    queries = {"q1": "<script>one</script>", "q2": "two"}
    (tmp_path / "queries.jsonl").write_text(
        "\n".join(json.dumps({"_id": k, "text": t}) for k, t in queries.items())
    )
    (tmp_path / "corpus.jsonl").write_text(
        "\n".join(json.dumps({"_id": f"d{n}", "text": f"worth={9 * (n == 2)}"}) for n in range(4))
    )
    (tmp_path / "qrels.tsv").write_text("query-id\tcorpus-id\tscore\nq1\td2\t1\nq2\td2\t1\n")
    (tmp_path / "run.trec").write_text(
        "".join(f"{q} Q0 d{n} {n} {-n} x\n" for q in queries for n in range(4))
    )
    return tmp_path


def test_eval_measures_writes_and_resumes_without_paying_again(command, model, beir):
    arguments = ["eval", beir, "--run", "run.trec", "--json"]
    model.script(None, completion("garbage"))
    assert command(*arguments)[0] == 3
    with (beir / "rerank-eval/journal.jsonl").open("a") as journal:
        journal.write('\n{"version": 1, "key": "torn')
    code, out, _ = command(*arguments)
    before, after = json.loads(out)["rows"]
    assert (code, len(model.requests)) == (0, 3)
    assert (before["ndcg"], before["mrr"], after["ndcg"], after["gain"]) == (
        0.5,
        pytest.approx(1 / 3),
        1,
        0.5,
    )
    assert (beir / "rerank-eval/llm.trec").read_text().startswith("q1 Q0 d2 1 ")
    page = (beir / "rerank-eval/report.html").read_text()
    assert "&lt;script&gt;one" in page and "<script" not in page and "<svg" in page
    assert command(*arguments)[0] == 0 and len(model.requests) == 3


def test_without_judgments_the_report_says_model_labelled(command, beir):
    (beir / "qrels.tsv").unlink()
    code, out, _ = command("eval", beir, "--run", "run.trec", "--setup", "sliding")
    assert code == 0 and "model-labelled" in out and "1.0000" in out
    assert "model-labelled" in (beir / "rerank-eval/report.html").read_text()


def test_eval_takes_one_spreadsheet_and_a_live_collection(command, site, tmp_path):
    (tmp_path / "sheet.csv").write_text("Query;Document;Grade\nferry;Report 32;3\n")
    arguments = [
        "eval",
        "--qrels",
        "sheet.csv",
        *at(site),
        "-c",
        site.name,
        "-p",
        "body",
        "--search",
        "bm25",
    ]
    rows = json.loads(command(*arguments, "--id-property", "title", "--json")[1])["rows"]
    assert [row["ndcg"] for row in rows] == [0, 1]
    assert "do the ids match" in command(*arguments)[2]


def test_the_demo_goes_on_without_weaviate(command, model, monkeypatch):
    def no_download():
        raise OSError

    monkeypatch.setattr(demo, "_embedded", no_download)
    code, out, err = command("demo")
    assert (code, out.count("Before"), err.count("\n")) == (0, 4, 1) and "bm25s" in err
    assert len(model.requests) > 8


def test_a_piped_table_sends_only_the_named_columns(command, model):
    assert command("rerank", "q", "-p", "body", stdin="body,email\na,private\nb,private\n")[0] == 0
    assert "private" not in str(model.requests)


def test_a_key_stays_with_its_server_and_out_of_errors(
    command, model, stand_in, tmp_path, monkeypatch
):
    monkeypatch.setenv("FILED_KEY", "private")
    (tmp_path / "c.toml").write_text('[model]\nname = "m"\napi_key_variable = "FILED_KEY"')
    command("rerank", "q", "--config", "c.toml", stdin="a\nb")
    assert "private" not in str(model.headers[0])
    monkeypatch.setenv("WEAVIATE_API_KEY", "private\nkey")
    code, _, err = command("search", "q", *at(stand_in), "-c", "Article", "-p", "body")
    assert code == 2 and "WEAVIATE_API_KEY" in err and "private" not in err


def test_eval_gives_each_preset_its_own_pool_and_refuses_a_misspelt_property(command, beir):
    (beir / "c.toml").write_text("[presets.small]\ncandidates = 2")
    arguments = ["eval", beir, "--run", "run.trec", "--config", "c.toml", "--json"]
    rows = json.loads(command(*arguments, "--setup", "small", "--setup", "llm")[1])["rows"]
    assert [row["ndcg"] for row in rows] == [0.5, 0, 1]
    assert "has no 'bdy'" in command(*arguments, "-p", "text", "-p", "bdy")[2]


def test_a_judge_that_labels_spends_from_the_budget_too(command, model, beir):
    (beir / "qrels.tsv").unlink()
    (beir / "c.toml").write_text(
        f'[judge]\nname = "j"\nbase_url = "{model.url}"\n[budget]\ntokens = 1'
    )
    code, _, err = command(
        "eval", beir, "--run", "run.trec", "--setup", "none", "--config", "c.toml"
    )
    assert (code, model.requests) == (1, []) and "failed to label" in err

import json
import subprocess
import sys

import pytest

from .judges import best_first
from .library import WORTHS
from .model_server import completion, failure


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
    assert [*dict.fromkeys(body["model"] for body in model.requests)] == ["filed", "flagged"]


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

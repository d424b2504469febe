"""Today's models and servers, each as a loopback mock that is as strict as its docs say."""

import re
import threading
from pathlib import Path

import pytest

from weaviate_llm_rerank import (
    LocalBackend,
    OpenAIBackend,
    Price,
    Profile,
    Reply,
    RerankEndpoint,
    Reranker,
    VLLMBackend,
    errors,
)
from weaviate_llm_rerank.prompts.tokens import estimate_tokens

from .judges import Scripted, best_first, documents, figure, indexes, shuffled
from .model_server import completion, failure, prompt_of, with_logprobs

POOL = documents([1, 3, 2])
RIGHT = [1, 2, 0]
WORTHS = shuffled(100)


def strict(*, efforts=(), refuses=(), off=None, top_logprobs=5):
    """A model that thinks, unless its request holds `off`."""

    def respond(body):
        for name in refuses:
            if name in body:
                hint = " Use 'max_completion_tokens' instead." * (name == "max_tokens")
                return failure(400, f"'{name}' is not supported with this model.{hint}")
        if (effort := body.get("reasoning_effort")) and effort not in efforts:
            words = f"does not support '{effort}'. Supported values are: {efforts}"
            return failure(400, f"'reasoning_effort' {words if efforts else 'is not supported'}")
        if body.get("top_logprobs", 0) > top_logprobs:
            return failure(
                400, "Invalid value for 'top_logprobs': must be less than or equal to 5."
            )
        thinks = off is None or not off.items() <= body.items()
        if thinks and body.get("max_tokens", body.get("max_completion_tokens")) < 1000:
            return completion("", "length")
        if body.get("logprobs"):
            return with_logprobs("no", {"no": -1, "yes": figure("worth", prompt_of(body)) / 20 - 9})
        return None

    return respond


NO_EFFORT = {"reasoning_effort": "none"}
REASONER = ("max_tokens", "temperature", "logprobs")
KNOWN = [
    (
        "openai",
        "gpt-6-luna",
        NO_EFFORT,
        strict(efforts=("none", "low"), refuses=["max_tokens"], off=NO_EFFORT),
    ),
    (
        None,
        "gpt-6-luna",
        NO_EFFORT,
        strict(efforts=("none", "low"), refuses=["max_tokens"], off=NO_EFFORT),
    ),
    (
        "openai",
        "gpt-5.4-mini-2026-03-17",
        NO_EFFORT,
        strict(efforts=("none",), refuses=["prompt_cache_options"], off={}),
    ),
    (
        "openai",
        "gpt-6.1-sol",
        {"reasoning_effort": "low"},
        strict(efforts=("low",), refuses=REASONER),
    ),
    (
        "openai",
        "gpt-4.1-mini",
        {"temperature": 0},
        strict(refuses=["prompt_cache_options"], off={}, top_logprobs=20),
    ),
    (
        "anthropic",
        "claude-haiku-5-5",
        {},
        strict(refuses=["temperature"], off={"thinking": {"type": "disabled"}}),
    ),
    ("anthropic", "claude-opus-5-5", {}, strict(refuses=["temperature", "thinking"])),
    (
        "gemini",
        "gemini-3.8-flash",
        {"reasoning_effort": "low"},
        strict(efforts=("low",), refuses=["logprobs"]),
    ),
    ("gemini", "gemini-3.5-flash-lite", {}, strict(efforts=("minimal",), refuses=["logprobs"])),
    ("groq", "openai/gpt-oss-20b", {}, strict(efforts=("low",), refuses=["logprobs"])),
    (
        "groq",
        "qwen/qwen3.8-27b",
        {},
        strict(efforts=("none",), refuses=["logprobs"], off=NO_EFFORT),
    ),
    ("ollama", "qwen3:8b", {}, strict(efforts=("none",), off=NO_EFFORT, top_logprobs=20)),
    ("ollama", "gpt-oss:20b", {"reasoning_effort": "low"}, strict(efforts=("none", "low"))),
]


@pytest.mark.parametrize(("provider", "name", "sent", "respond"), KNOWN)
@pytest.mark.parametrize(
    ("strategy", "size", "calls"), [("tournament", 100, 7), ("pointwise", 10, 10)]
)
def test_a_current_model_wastes_no_call(
    model, provider, name, sent, respond, strategy, size, calls
):
    model.respond, worths = respond, shuffled(size)
    reranker = Reranker(OpenAIBackend(name, base_url=model.url, provider=provider))
    ranking = reranker.rerank("q", documents(worths), 3, strategy=strategy)
    assert (indexes(ranking), ranking.report.status) == (best_first(worths)[:3], "ok")
    assert len(model.requests) == calls and sent.items() <= model.requests[0].items()
    assert model.requests[0]["stream"] is False


@pytest.mark.parametrize(
    ("provider", "respond"),
    [
        (None, strict(refuses=REASONER)),
        (None, strict(refuses=["temperature"])),
        (None, strict()),
        ("openai", strict(efforts=("low", "high"), refuses=REASONER)),
        ("openai", strict(off={})),
        ("ollama", strict(efforts=("none",))),
    ],
)
def test_an_unknown_model_costs_one_more_request(model, provider, respond):
    model.respond = respond
    reranker = Reranker(OpenAIBackend("next-year", base_url=model.url, provider=provider))
    reports = [reranker.rerank(query, documents(WORTHS), 3).report for query in "qr"]
    assert [(report.status, report.calls) for report in reports] == [("ok", 8), ("ok", 7)]


def test_a_known_models_calls_wait_for_no_probe(model):
    heats = threading.Barrier(5)

    def respond(body):
        if "top 4 " in prompt_of(body):
            heats.wait(5)

    model.respond = respond
    reranker = Reranker(OpenAIBackend("gpt-6-luna", base_url=model.url))
    assert reranker.rerank("q", documents(WORTHS), 10).report.calls == 7 and not heats.broken


@pytest.mark.parametrize(
    "refusal",
    [
        failure(403, "You are not allowed to request logprobs from this model"),
        failure(400, "Invalid value for 'top_logprobs': must be less than or equal to 5."),
        failure(
            400,
            "Could not finish the message because max_tokens or model output limit was reached.",
        ),
        completion("yes"),
    ],
)
def test_one_call_finds_that_there_are_no_probabilities(model, backend, refusal):
    reranker, worths = Reranker(backend), shuffled(10)
    reranker.rerank("first", POOL)
    model.respond = lambda body: refusal if "logprobs" in body else None
    ranking = reranker.rerank("q", documents(worths), strategy="pointwise")
    assert (indexes(ranking), ranking.report.status) == (best_first(worths), "ok")
    assert ranking.report.calls == 11 and backend.gives_logprobs


def test_fewer_probabilities_are_asked_for_where_they_are_capped(model):
    model.respond = strict(off={})
    reranker = Reranker(OpenAIBackend("m", base_url=model.url, provider="llama.cpp"))
    assert reranker.rerank("q", POOL, strategy="pointwise").report.calls == 4
    assert model.requests[-1]["top_logprobs"] == 5


@pytest.mark.parametrize(
    "words",
    ["'reasoning_effort' does not support 'none'", "Thinking level NONE is not supported"],
)
def test_a_refused_setting_is_an_error_that_names_it(model, words):
    model.respond = lambda body: failure(400, words)
    reranker = Reranker(OpenAIBackend("m", base_url=model.url, settings=NO_EFFORT))
    with pytest.raises(errors.SettingError, match="reasoning_effort"):
        reranker.rerank("q", documents(WORTHS))
    assert len(model.requests) == 1


def test_asking_for_thought_gives_room_for_it(model):
    model.respond = strict(efforts=("high",), refuses=REASONER)
    backend = OpenAIBackend("gpt-6-luna", base_url=model.url, settings={"reasoning_effort": "high"})
    assert str(Reranker(backend).rerank("q", POOL).report).count("ok; ") == len(model.requests) == 1


def test_an_error_in_place_of_a_cut_off_reply_earns_more_room(model, backend):
    words = "Could not finish the message because max_tokens or model output limit was reached."
    model.respond = lambda body: failure(400, words) if body["max_tokens"] < 500 else None
    reranker = Reranker(backend, on_error="raise")
    assert [reranker.rerank(query, POOL).report.calls for query in "qr"] == [2, 1]


@pytest.mark.parametrize(
    ("usage", "output", "cost"),
    [
        ({"completion_tokens": 28, "total_tokens": 5728}, 5628, 5728),
        (
            {"completion_tokens": 28, "completion_tokens_details": {"reasoning_tokens": 90}},
            118,
            218,
        ),
        ({"completion_tokens": 98, "completion_tokens_details": {"reasoning_tokens": 90}}, 98, 198),
        ({"completion_tokens": 8, "prompt_tokens_details": {"cache_write_tokens": 100}}, 8, 133),
    ],
)
@pytest.mark.parametrize("finish", ["stop", "content_filter"])
def test_what_is_billed_is_counted(model, usage, output, cost, finish):
    model.script(completion("[2] > [3] > [1]", finish, {"prompt_tokens": 100, **usage}))
    backend = OpenAIBackend("m", base_url=model.url, price=Price(1, 1, cache_write=1.25))
    report = Reranker(backend).rerank("q", POOL).report
    assert (report.output_tokens, report.cost) == (output, pytest.approx(cost / 1e6))


@pytest.mark.parametrize(
    "thought",
    [
        "<|channel>thought\n{}<channel|>",
        "{}<channel|>",
        "<seed:think>{}</seed:think>",
        "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>",
        "<|inner_prefix|>{}<|inner_suffix|>",
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
    ],
)
def test_thoughts_are_neither_a_ranking_nor_part_of_an_answer(thought):
    draft = thought.format("[1] > [3] > [2]")
    answer = Reranker(Scripted(f"{draft}2:90 3:80", f"{draft}Yes [1].")).answer("q", POOL, 2)
    assert (answer.text, answer.sources) == ("Yes [1].", POOL[1:])


@pytest.mark.parametrize(
    "words",
    [
        "the prompt is longer than the context length currently available to the model",
        "Input tokens exceed the configured limit of 272000 tokens.",
        "The input token count (9000) exceeds the maximum number of tokens allowed (4096)",
        "request (9000 tokens) exceeds the available context size (4096 tokens)",
        "`inputs` tokens + `max_new_tokens` must be <= 4096",
        "Input is too long for requested model",
        "This model's maximum prompt length is 4096 but the request contains 9000 tokens",
        "Current length is 9000 while limit is 4096",
    ],
)
def test_an_overflow_is_known_in_any_servers_words(model, backend, words):
    model.respond = lambda body: failure(400, words) if len(prompt_of(body)) > 2500 else None
    ranking = Reranker(backend).rerank("q", [f"{text} {'word ' * 300}" for text in POOL])
    assert (indexes(ranking), ranking.report.status) == (RIGHT, "ok")


@pytest.mark.parametrize(
    ("filler", "chars_a_token"),
    [
        ("The crews are back at work after a long strike. ", 4.4),
        ("Die Fährgesellschaft veröffentlichte überraschend Fahrplanänderungen. ", 3),
        ("渡轮工人在长时间罢工之后恢复了工作。", 0.85),
        ("渡轮工人在长时间罢工之后恢复了工作。", 0.5),
        ("Паромные экипажи вернулись на работу после забастовки. ", 2.8),
    ],
)
def test_a_silently_cut_prompt_is_refitted_to_what_the_server_read(
    model, backend, filler, chars_a_token
):
    cut = []

    def respond(body):
        size = int(len(prompt_of(body)) / chars_a_token)
        cut.append(size > 2000)
        reply = "[1] > [2] > [3]" if cut[-1] else model.judge(prompt_of(body))
        return completion(reply, usage={"prompt_tokens": min(size, 2000), "completion_tokens": 9})

    model.respond, reranker = respond, Reranker(backend)
    pool = [f"worth={worth} {filler * 99}" for worth in shuffled(20)]
    per_passage = estimate_tokens((filler * 99)[: int(300 * chars_a_token)])  # 6,000 in all.
    for query in "qrs":
        ranking = reranker.rerank(query, pool, 3, passage_tokens=per_passage)
        assert (indexes(ranking), ranking.report.status) == (best_first(shuffled(20))[:3], "ok")
    assert cut[0] and ranking.report.calls == 1 and ranking.report.input_tokens > 1000


def test_a_round_count_by_chance_shrinks_no_later_prompt(model, backend):
    reranker, pool = Reranker(backend), [f"worth={n} {'word ' * 99}" for n in range(20)]
    model.script(*(completion("[1]", usage={"prompt_tokens": count}) for count in (2049, 2000 - 9)))
    assert [reranker.rerank(query, pool, 1).report.calls for query in "qr"] == [2, 1]
    assert len(prompt_of(model.requests[2])) == len(prompt_of(model.requests[0]))


@pytest.mark.parametrize(("name", "provider"), [("gpt-4o", None), ("m", "vllm")])
def test_one_call_finds_a_known_models_cap_on_probabilities(model, name, provider):
    model.respond = strict(off={})
    reranker = Reranker(OpenAIBackend(name, base_url=model.url, provider=provider))
    assert reranker.rerank("q", documents(WORTHS[:40]), strategy="pointwise").report.calls == 41


def test_a_slight_cut_shows_by_its_round_size(model, backend):
    model.script(completion("[1]", usage={"prompt_tokens": 2050}))
    ranking = Reranker(backend).rerank("q", [f"worth={n} {'word ' * 99}" for n in range(20)], 1)
    assert (indexes(ranking), ranking.report.calls) == ([19], 2)


@pytest.mark.parametrize("count", [lambda text: 1, lambda text: len(text) // 9])
def test_a_low_count_is_not_always_a_cut(model, backend, count):
    def respond(body):
        usage = {"prompt_tokens": count(prompt_of(body)), "completion_tokens": 9}
        return completion(model.judge(prompt_of(body)), usage=usage)

    model.respond, reranker = respond, Reranker(backend)
    pool = [f"worth={worth} {'word ' * 300}" for worth in shuffled(20)]
    for query in "qrs":
        model.requests.clear()
        assert reranker.rerank(query, pool).report.status == "ok"
        assert len(prompt_of(model.requests[0])) > 20_000 and len(model.requests) <= 2


def test_a_template_that_drops_our_message_shows_in_the_usage(model, backend):
    model.respond = lambda body: completion("[1] > [2]", usage={"prompt_tokens": 31})
    report = Reranker(backend).rerank("q", documents(WORTHS[:20]), 2).report
    assert report.status == "fallback" and "chat template" in report.reason


def test_vllms_tokenizer_shows_a_dropped_message_before_any_call(model):
    model.tokenize = lambda body: {"tokens": [7] * 90, "count": 90, "max_model_len": 4096}
    report = Reranker(VLLMBackend("m", base_url=model.url)).rerank("q", POOL).report
    assert (report.status, model.requests) == ("fallback", []) and "chat template" in report.reason


def test_a_real_tokenizers_template_is_checked_and_can_be_bypassed(monkeypatch):
    transformers = pytest.importorskip("transformers", reason="needs the local extra")
    load = transformers.AutoTokenizer.from_pretrained
    monkeypatch.setattr(
        transformers.AutoTokenizer,
        "from_pretrained",
        lambda name: load(name, chat_template="Is it relevant?"),
    )
    pool = ["Bananas are yellow.", "The capital of France is Paris."]
    assert (
        "chat template" in Reranker(LocalBackend()).rerank("capital of France", pool).report.reason
    )
    raw = Profile(system=None, pointwise="{passage}\nQuery: {query}\n{task}", template="{prompt}")
    assert indexes(Reranker(LocalBackend(profile=raw)).rerank("capital of France", pool)) == [1, 0]


def test_qwen3_reranker_gets_its_whole_prompt_without_a_chat_template(model):
    def respond(body):
        top = {"no": -1, "yes": figure("worth", body["prompt"]) - 9}
        return {"choices": [{"text": "no", "logprobs": {"top_logprobs": [top]}}]}

    model.respond = respond
    reranker = Reranker(VLLMBackend("Qwen/Qwen3-Reranker-0.6B", base_url=model.url))
    assert indexes(reranker.rerank("q", POOL)) == RIGHT
    body = model.requests[0]
    assert (model.paths[-1], body["logprobs"]) == ("/v1/completions", 20)
    assert re.search(r"\n<Query>: q\n<Document>: doc .*</think>\n\n$", body["prompt"], re.S)
    with pytest.raises(errors.ConfigError, match="one passage at a time"):
        reranker.rerank("q", POOL, strategy="sliding")


@pytest.mark.parametrize(
    ("reply", "autocut", "status", "kept"),
    [
        (with_logprobs("no", {"no": -0.1, "yes": -3}), True, "fallback", 3),
        (with_logprobs("no", {"no": -0.1, "yes": -3}), False, "fallback", 3),
        (completion("5"), False, "fallback", 3),
        (completion("0"), False, "ok", 3),
        (completion("3"), True, "ok", 0),
    ],
)
def test_one_score_for_all_is_no_ranking(model, backend, reply, autocut, status, kept):
    model.respond = lambda body: reply
    ranking = Reranker(backend).rerank("q", POOL, strategy="pointwise", autocut=autocut)
    assert (ranking.report.status, len(ranking)) == (status, kept)


@pytest.mark.parametrize(("scores", "status"), [([1, 3, 2], "ok"), ([2, 2, 2], "partial")])
def test_voyages_reply_is_read_and_one_score_for_all_is_not(model, judge, scores, status):
    model.script({"data": [{"index": n, "relevance_score": s} for n, s in enumerate(scores)]})
    reranker = Reranker(judge, prefilter=RerankEndpoint(f"{model.url}/rerank", "m"))
    assert reranker.rerank("q", POOL).report.status == status


def test_rank_vicuna_gets_vicunas_system_line(model):
    Reranker(VLLMBackend("castorini/rank_vicuna_7b_v1", base_url=model.url)).rerank("q", POOL)
    assert prompt_of(model.requests[0]).startswith("A chat between a curious user and an")


def test_the_recommended_model_is_named_once_and_is_known():
    root = Path(__file__).parent.parent
    (name,) = re.findall(r'OpenAIBackend\("([^"]+)"', (root / "README.md").read_text("utf-8"))
    backend = OpenAIBackend(name)
    assert backend.price and not (backend.needs_probe(logprobs=False) or backend.thinks)
    pages = [p for folder in ("docs", "docker", "examples") for p in (root / folder).glob("*.*")]
    assert [page.name for page in pages if re.search(r"gpt-\d", page.read_text("utf-8"))] == []


def test_a_round_count_is_checked_only_if_no_longer_prompt_was_taken_whole():
    def calls(words):
        pool = [f"{n} " + "word " * words for n in range(8)]
        return reranker.rerank("q", pool).report.calls

    counts = [3000, 2048, 2048, 1500]
    reranker = Reranker(Scripted(*(Reply("1:90", input_tokens=count) for count in counts)))
    assert [calls(200), calls(190), calls(230)] == [1, 1, 2]

import re
import traceback

import openai
import pytest

from weaviate_llm_rerank import (
    CrossEncoder,
    LocalBackend,
    OpenAIBackend,
    Price,
    RerankEndpoint,
    Reranker,
    VLLMBackend,
    errors,
)
from weaviate_llm_rerank.backends.address import owner_of

from .judges import best_first, documents, figure, indexes, shuffled
from .model_server import completion, failure, prompt_of, with_logprobs

POOL = documents([1, 3, 2])
RIGHT = [1, 2, 0]


def test_decoding_is_greedy_and_usage_is_priced(model):
    usage = {
        "prompt_tokens": 400,
        "completion_tokens": 10,
        "prompt_tokens_details": {"cached_tokens": 100},
    }
    model.script(completion("[2] > [3] > [1]", usage=usage))
    backend = OpenAIBackend("m", base_url=model.url, price=Price(2, 10, cached_input=1))
    report = Reranker(backend).rerank("q", POOL).report
    assert model.requests[0]["temperature"] == 0
    assert (report.input_tokens, report.output_tokens, report.tokens_estimated) == (400, 10, False)
    assert report.cost == pytest.approx((300 * 2 + 100 + 10 * 10) / 1e6)


def test_without_usage_or_price_tokens_are_estimated_and_cost_is_unknown(backend):
    report = Reranker(backend).rerank("q", POOL).report
    assert report.tokens_estimated and report.input_tokens > 0 and report.cost is None
    assert OpenAIBackend("gpt-4o", api_key="k").price == Price(2.5, 10, 1.25)


@pytest.mark.parametrize("kind", [openai.AzureOpenAI, openai.AsyncAzureOpenAI])
def test_a_users_own_client_works_and_does_not_retry_by_itself(model, kind):
    client = kind(
        azure_endpoint=model.url.removesuffix("/v1"), api_key="k", api_version="2025-01-01"
    )
    reranker = Reranker(OpenAIBackend("mine", client=client))
    assert indexes(reranker.rerank("q", POOL)) == RIGHT
    assert model.paths[0].startswith("/openai/deployments/mine/chat/completions")
    model.respond = lambda body: failure(500)
    assert reranker.rerank("r", POOL).report.calls == len(model.requests) - 1 == 3


@pytest.mark.parametrize(
    "make", [lambda url: VLLMBackend(base_url=url), lambda url: OpenAIBackend("m", base_url=url)]
)
def test_openais_credentials_go_to_no_other_server(model, monkeypatch, make):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: private")
    Reranker(make(model.url)).rerank("q", POOL)
    assert model.headers and not any("private" in str(headers) for headers in model.headers)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://api.openai.com/v1", "openai"),
        ("https://mine.openai.azure.com/openai/v1", "azure"),
        ("http://localhost:11434/v1", "ollama"),
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "gemini"),
        ("https://api.anthropic.com/v1", "anthropic"),
        ("https://api.groq.com/openai/v1", "groq"),
        ("https://api.openai.com.example.org/v1", "generic"),
    ],
)
def test_a_provider_is_known_by_its_address(url, name):
    assert (owner_of(url) or "generic") == name


@pytest.mark.parametrize(
    ("provider", "cap", "asks_logprobs"),
    [
        ("openai", "max_completion_tokens", True),
        ("azure", "max_completion_tokens", True),
        ("ollama", "max_tokens", True),
        ("llama.cpp", "max_tokens", True),
        ("openrouter", "max_tokens", True),
        ("gemini", "max_tokens", False),
        ("anthropic", "max_tokens", False),
        ("groq", "max_tokens", False),
    ],
)
def test_each_provider_is_sent_what_it_takes(model, provider, cap, asks_logprobs):
    backend = OpenAIBackend("m", base_url=model.url, provider=provider)
    assert indexes(Reranker(backend).rerank("q", POOL, strategy="pointwise")) == RIGHT
    assert [name for name in model.requests[0] if name.startswith("max_")] == [cap]
    assert ("logprobs" in model.requests[0]) == asks_logprobs


def test_refused_parameters_are_dropped_and_remembered(model, backend):
    def reasoning_model(body):
        if "max_tokens" in body:
            return failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
        if "temperature" in body:
            return 400, [{"error": {"message": "'temperature' does not support 0"}}], {}
        return completion(None, "length") if body["max_completion_tokens"] < 1000 else None

    model.respond = reasoning_model
    reranker = Reranker(backend)
    first, second = (reranker.rerank(query, documents(shuffled(60)), 3).report for query in "qr")
    assert (first.status, second.status, second.calls) == ("ok", "ok", 5)


def test_pointwise_uses_probabilities_where_there_are_some(model, backend):
    model.respond = lambda body: with_logprobs(
        "No", {"No": -0.1, " yes": figure("worth", prompt_of(body)) - 9}
    )
    ranking = Reranker(backend).rerank("q", POOL, strategy="pointwise")
    assert (indexes(ranking), ranking.report.status, ranking.report.calls) == (RIGHT, "ok", 3)


@pytest.mark.parametrize(
    "overflow",
    [
        failure(400, "This model's maximum context length is 2048 tokens; lower max_tokens"),
        failure(400, "too big", type="exceed_context_size_error", n_ctx=2048),
        failure(400, "prompt is too long: 6000 tokens > 2048 maximum"),
        completion("[1] > [2]", usage={"prompt_tokens": 2000, "completion_tokens": 5}),
    ],
)
def test_a_prompt_that_overflows_or_is_silently_cut_is_shrunk(model, backend, overflow):
    model.respond = lambda body: overflow if len(prompt_of(body)) > 10_000 else None
    worths = shuffled(20)
    ranking = Reranker(backend).rerank("q", [f"worth={worth} " + "word " * 500 for worth in worths])
    assert (indexes(ranking), ranking.report.status) == (best_first(worths), "ok")


@pytest.mark.parametrize(
    ("answer", "error", "requests"),
    [
        ({"unexpected": "[3] > [2]"}, errors.BadReplyError, 1),
        ((200, b"<html>[3] > [2]</html>", {}), errors.BadReplyError, 1),
        (completion(None), errors.BadReplyError, 1),
        ({"choices": [{"message": {"refusal": "No. [3]"}}]}, errors.ContentFilterError, 1),
        (completion("[3]", "content_filter"), errors.ContentFilterError, 1),
        (failure(400, code="content_filter"), errors.ContentFilterError, 1),
        ({"error": {"code": 502, "message": "[3]"}}, errors.UnavailableError, 3),
        (failure(402), errors.QuotaError, 1),
        (failure(429, code="insufficient_quota"), errors.QuotaError, 1),
        (failure(429, "try again in 3 seconds"), errors.RateLimitError, 3),
        (failure(429, headers={"Retry-After": 600}), errors.RateLimitError, 1),
        (
            failure(429, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}),
            errors.RateLimitError,
            1,
        ),
        (failure(503), errors.UnavailableError, 3),
        ("reset", errors.UnavailableError, 3),
        (failure(400), errors.BackendError, 1),
    ],
)
def test_failures_are_named_retried_only_if_useful_and_never_cached(
    model, backend, caplog, answer, error, requests
):
    model.respond = lambda body: answer
    reranker = Reranker(backend)
    ranking = reranker.rerank("q", POOL, 2)
    assert (indexes(ranking), ranking.report.status) == ([0, 1], "fallback")
    assert len(model.requests) == ranking.report.calls == requests
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    with pytest.raises(error):
        reranker.rerank("q", POOL, on_error="raise")
    model.script()
    assert indexes(reranker.rerank("q", POOL)) == RIGHT


@pytest.mark.parametrize(
    ("answer", "error", "words"),
    [
        (failure(401, "Bad key sk-secret for doc 1"), errors.AuthenticationError, "API key"),
        (failure(400, "API key not valid: sk-secret"), errors.AuthenticationError, "API key"),
        (failure(404, "no model for doc 1"), errors.ModelNotFoundError, "model"),
    ],
)
def test_set_up_mistakes_raise_until_a_call_has_succeeded(model, backend, answer, error, words):
    reranker = Reranker(backend)
    model.respond = lambda body: answer
    with pytest.raises(error, match=words) as raised:
        reranker.rerank("q", documents(shuffled(100)))
    assert len(model.requests) <= 5
    assert not re.search("sk-secret|doc 1", "".join(traceback.format_exception(raised.value)))
    assert reranker.rerank("q", POOL, on_error="fallback").report.status == "fallback"
    model.script()
    reranker.rerank("q", POOL)
    model.respond = lambda body: answer
    assert reranker.rerank("r", POOL).report.status == "fallback"


def test_rank_zephyr_gets_its_trained_prompt_and_stops_when_we_have_enough(model):
    pool = [{"title": "CafÃ©", "text": "See [12]."}, {"text": "Two"}, {"text": "Three"}]
    model.script(completion("[2] > [1]"))
    ranking = Reranker(VLLMBackend(base_url=model.url)).rerank(
        "why", pool, 2, properties=["title", "text"]
    )
    (body,) = model.requests
    assert body["model"] == "castorini/rank_zephyr_7b_v1_full"
    assert body["messages"][0]["content"].endswith("based on their relevancy to the query.")
    assert body["messages"][1]["content"].startswith(
        "I will provide you with 3 passages, each indicated by a numerical identifier []. Rank the "
        "passages based on their relevance to the search query: why.\n\n"
        "[1] Title: Café Content: See (12).\n[2] Two\n[3] Three\nSearch Query: why.\nRank the 3 "
    )
    held = body["structured_outputs"]["regex"]
    assert [
        bool(re.fullmatch(held, text)) for text in ("[3] > [1]", "[4] > [1]", "[3] > [1] > [2]")
    ] == [1, 0, 0]
    assert ranking.report.status == "ok"


def test_vllms_context_is_filled_by_its_own_count(model):
    model.tokenize = lambda body: {"count": len(prompt_of(body)), "max_model_len": 32768}
    Reranker(VLLMBackend(base_url=model.url)).rerank(
        "q", [f"{n} " + "1234 5678 " * 3000 for n in range(20)]
    )
    (body,) = model.requests
    assert 3500 < len(prompt_of(body)) + body["max_tokens"] <= 4096


def test_first_token_ranking_reads_letters_from_one_token(model):
    model.tokenize = lambda body: {
        "count": 9,
        "max_model_len": 4096,
        "tokens": [*body.get("prompt", "").encode()],
    }
    model.script(with_logprobs("B", {"A": -5, "B": -0.1, "C": -2}))
    ranking = Reranker(VLLMBackend("castorini/first_mistral", base_url=model.url)).rerank("q", POOL)
    (body,) = model.requests
    assert (indexes(ranking), ranking.report.status) == (RIGHT, "ok")
    assert (body["max_tokens"], body["logprob_token_ids"]) == (1, [65, 66, 67])
    assert (
        body["messages"][-1] == {"role": "assistant", "content": "["}
        and body["continue_final_message"]
    )


def test_a_hosted_prefilter_prunes_is_cached_and_orders_a_skipped_query(model, judge):
    worths = shuffled(100)
    model.respond = lambda body: {
        "results": [{"index": n, "relevance_score": worths[n]} for n in reversed(range(100))]
    }
    reranker = Reranker(judge, prefilter=RerankEndpoint(f"{model.url}/rerank", "m"))
    skipped = reranker.rerank("q", documents(worths), when=False)
    assert (indexes(skipped), skipped.report.status) == (best_first(worths), "skipped")
    assert indexes(reranker.rerank("q", documents(worths), 30)) == best_first(worths)[:30]
    assert (len(model.requests), len(judge.prompts)) == (1, 2)


@pytest.mark.parametrize(
    "prefilter", [lambda q, t: 1 / 0, lambda q, t: [1], lambda q, t: [float("nan")] * len(t)]
)
def test_a_failed_prefilter_leaves_the_whole_pool_to_the_model(judge, prefilter):
    ranking = Reranker(judge).rerank("q", documents(range(1, 41)), 1, prefilter=prefilter)
    assert (ranking[0].index, ranking.report.status) == (39, "partial")


REAL_POOL = ["Bananas are yellow.", "The capital of France is Paris.", "Cats sleep a lot."]


def test_a_real_local_model_and_cross_encoder_find_the_answer():
    pytest.importorskip("sentence_transformers", reason="needs the local extra")
    question = "What is the capital of France?"
    reranker = Reranker(LocalBackend())
    ranking = reranker.rerank(
        question, [*REAL_POOL, "Filler words. " * 9000], autocut=True, passage_tokens=900
    )
    assert (indexes(ranking), ranking.report.status) == ([1], "ok")
    dated = [{"text": text, "day": "2020-01-01"} for text in REAL_POOL]
    assert indexes(reranker.rerank(question, dated, properties=["text", "day"], autocut=True)) == [
        1
    ]
    assert reranker.rerank(question, REAL_POOL, when=False, prefilter=CrossEncoder())[0].index == 1


def test_room_to_think_shrinks_to_what_a_small_context_allows(model, backend):
    def chatty(body):
        if body["max_tokens"] > 4000:
            return failure(400, "This model's maximum context length is 4096 tokens")
        return completion("<think>Hm", "length") if body["max_tokens"] < 100 else None

    model.respond = chatty
    reranker = Reranker(backend, on_error="raise")
    assert [reranker.rerank(query, POOL).report.calls for query in "qr"] == [3, 1]


def test_a_complaint_that_quotes_a_passage_drops_no_parameter_for_good(model, backend):
    model.script(*[failure(400, "bad input: 'sea temperature rises'")] * 2)
    reranker = Reranker(backend)
    assert [reranker.rerank(query, POOL).report.status for query in "qr"] == ["fallback", "ok"]
    assert model.requests[-1]["temperature"] == 0

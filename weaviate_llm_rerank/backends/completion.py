"""Read a chat completion off the wire."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError
from pydantic_core import from_json

from ..errors import BackendError, BadReplyError, ContentFilterError, UnavailableError
from ..prompts.messages import Reply
from .http import raise_inner_error


class _Token(BaseModel):
    token: str
    logprob: float | None = None
    top_logprobs: list["_Token"] | None = None


class _Logprobs(BaseModel):
    content: list[_Token] | None = None
    top_logprobs: list[dict[str, float] | None] | None = None
    """The form that /completions uses."""


class _Message(BaseModel):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            answer = (part for part in self.content if part.get("type", "text") == "text")
            return "".join(str(part.get("text", "")) for part in answer)
        return self.content or ""


class _Choice(BaseModel):
    message: _Message | None = None
    text: str | None = None
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None

    def first_token_logprobs(self) -> dict[str, float] | None:
        if self.logprobs and self.logprobs.top_logprobs:
            return self.logprobs.top_logprobs[0]
        if not (self.logprobs and self.logprobs.content):
            return None
        likeliest = self.logprobs.content[0].top_logprobs or []
        return {top.token: top.logprob for top in likeliest if top.logprob is not None} or None


class _Details(BaseModel):
    cached_tokens: NonNegativeInt | None = None
    cache_write_tokens: NonNegativeInt | None = None
    reasoning_tokens: NonNegativeInt | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None
    total_tokens: NonNegativeInt | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None

    def added_to(self, reply: Reply) -> Reply:
        prompt = self.prompt_tokens_details or _Details()
        read, cached = self.prompt_tokens or 0, prompt.cached_tokens or 0
        read += cached if cached > read else 0  # Some gateways count cached tokens apart.
        written = self.completion_tokens
        thought = (self.completion_tokens_details or _Details()).reasoning_tokens or 0
        if thought > (written or 0):
            written = (written or 0) + thought
        if read and (self.total_tokens or 0) - read > (written or 0):
            written = (self.total_tokens or 0) - read  # Gemini shows thinking only in the total.
        return replace(
            reply,
            input_tokens=read or None,
            output_tokens=written,
            cached_tokens=cached,
            cache_write_tokens=prompt.cache_write_tokens or 0,
        )


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


def read_completion(content: bytes) -> Reply:
    try:
        payload = from_json(content)
    except ValueError:
        if content.lstrip().startswith((b"data:", b"event:")):
            raise BadReplyError("the server streamed its reply, though asked not to") from None
        raise BadReplyError("the server's reply is not JSON: check the base URL") from None
    raise_inner_error(payload)
    try:
        completion = _Completion.model_validate(payload)
    except ValidationError:
        raise BadReplyError("the server's reply is not a chat completion") from None
    choice, usage = completion.choices[0], completion.usage or _Usage()
    message = choice.message or _Message(content=choice.text)
    is_cut_off = choice.finish_reason == "length"
    reply = usage.added_to(Reply(message.text, is_cut_off, choice.first_token_logprobs()))
    error: BackendError
    if message.refusal or choice.finish_reason == "content_filter":
        error = ContentFilterError("the model refused to answer")
    elif choice.finish_reason == "error":
        error = UnavailableError("the server failed in the middle of its answer")
    else:
        return reply
    error.billed = reply
    raise error

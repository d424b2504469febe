"""Read a chat completion off the wire."""

from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError
from pydantic_core import from_json

from ..errors import BadReplyError, ContentFilterError, UnavailableError
from .base import Reply
from .http import raise_inner_error


class _Token(BaseModel):
    token: str
    logprob: float | None = None
    top_logprobs: list["_Token"] | None = None


class _Logprobs(BaseModel):
    content: list[_Token] | None = None


class _Message(BaseModel):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(str(part.get("text", "")) for part in self.content)
        return self.content or ""


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None

    def first_token_logprobs(self) -> dict[str, float] | None:
        if not (self.logprobs and self.logprobs.content):
            return None
        likeliest = self.logprobs.content[0].top_logprobs or []
        return {top.token: top.logprob for top in likeliest if top.logprob is not None} or None


class _PromptDetails(BaseModel):
    cached_tokens: NonNegativeInt | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None
    prompt_tokens_details: _PromptDetails | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


def read_completion(content: bytes) -> Reply:
    try:
        payload = from_json(content)
    except ValueError:
        raise BadReplyError("the server's reply is not JSON: check the base URL") from None
    raise_inner_error(payload)
    try:
        completion = _Completion.model_validate(payload)
    except ValidationError:
        raise BadReplyError("the server's reply is not a chat completion") from None
    choice, usage = completion.choices[0], completion.usage or _Usage()
    if choice.message.refusal or choice.finish_reason == "content_filter":
        raise ContentFilterError("the model refused to answer")
    if choice.finish_reason == "error":
        raise UnavailableError("the server failed in the middle of its answer")
    return Reply(
        choice.message.text,
        truncated=choice.finish_reason == "length",
        logprobs=choice.first_token_logprobs(),
        input_tokens=usage.prompt_tokens or None,
        output_tokens=usage.completion_tokens,
        cached_tokens=(usage.prompt_tokens_details or _PromptDetails()).cached_tokens or 0,
    )

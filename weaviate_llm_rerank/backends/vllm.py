"""A vLLM server: OpenAI's protocol, plus true token counts and output held to the format."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from ..errors import BackendError, UnavailableError
from ..profiles import RANK_ZEPHYR, Profile
from .base import Price, Request
from .http import named_errors
from .openai import OpenAIBackend


class _Tokenized(BaseModel):
    tokens: list[int] = []
    count: int
    max_model_len: int


def chat_settings(request: Request) -> dict[str, Any]:
    """How the chat template is to be applied."""
    continues = bool(request.prefill)
    return {"continue_final_message": continues, "add_generation_prompt": not continues}


class VLLMBackend(OpenAIBackend):
    """A model on a vLLM server, RankZephyr by default. The key defaults to `VLLM_API_KEY`."""

    def __init__(
        self,
        model: str = RANK_ZEPHYR,
        *,
        base_url: str = "http://localhost:8000/v1",
        api_key: str | None = None,
        profile: Profile | str | None = None,
        context: int | None = None,
        price: Price | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(
            model,
            base_url=base_url or "",  # None would mean OpenAI, and its key.
            api_key=api_key,
            provider="vllm",
            profile=profile,
            context=context,
            price=price,
            settings=settings,
        )
        self._token_ids: dict[str, int] = {}

    async def count_tokens(self, request: Request) -> int | None:
        tokenized = await self._tokenize(
            messages=request.messages, **chat_settings(request), **self._quirks.settings
        )
        if tokenized is None:
            return None
        self.context = min(self.context or tokenized.max_model_len, tokenized.max_model_len)
        return tokenized.count

    async def _parameters(self, request: Request) -> dict[str, object]:
        parameters = await super()._parameters(request)
        if request.pattern:
            parameters["structured_outputs"] = {"regex": request.pattern}
        if request.prefill:
            parameters |= chat_settings(request)
            if ids := await self._choice_ids(request):
                parameters["logprob_token_ids"] = ids
        return parameters

    async def _choice_ids(self, request: Request) -> list[int] | None:
        """Naming the tokens gets all their probabilities, not only those among the top 20."""
        texts = [request.prefill + choice for choice in request.choices]
        for text in texts:
            if text not in self._token_ids:
                tokenized = await self._tokenize(prompt=text, add_special_tokens=False)
                if tokenized is None or not tokenized.tokens:
                    return None
                self._token_ids[text] = tokenized.tokens[-1]
        return [self._token_ids[text] for text in texts]

    async def _tokenize(self, **body: object) -> _Tokenized | None:
        """`None` behind a gateway that forwards only `/v1`; sizes are then estimated."""
        if "/tokenize" in self._refused:
            return None
        url = f"{self._base_url.removesuffix('/v1')}/tokenize"
        try:
            with named_errors():
                answer = await self._client.post(
                    url, body={"model": self.model, **body}, cast_to=object
                )
            return _Tokenized.model_validate(answer)
        except UnavailableError:
            raise
        except (BackendError, ValidationError) as error:
            # vLLM's own 404 names the model, which may yet be loaded.
            if isinstance(error, ValidationError) or "model" not in error.detail:
                self._refused.add("/tokenize")
            return None

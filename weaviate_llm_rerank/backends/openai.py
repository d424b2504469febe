"""Any server that speaks OpenAI's chat completions."""

import json
import os
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import openai
import openai.resources.chat  # The SDK would import this during the first query's deadline.

from ..errors import BackendError, ConfigError, ParameterError
from ..profiles import Profile, choose_profile
from ..runtime import close_with, forget, in_thread, per_process
from .base import Backend, Price, Reply, Request
from .completion import read_completion
from .http import header_value, named_errors
from .providers import PROVIDERS, choose_provider, list_price


def connect(owner: object, base_url: str, api_key: str | None) -> openai.AsyncOpenAI:
    """A client that leaves retries and time-outs to the executor."""
    client = openai.AsyncOpenAI(
        base_url=base_url,
        api_key=header_value(api_key, "the API key") or "none",  # The SDK insists on a key.
        max_retries=0,
        timeout=openai.Timeout(None, connect=5),
        # The SDK's default client closes itself on whichever loop happens to collect it.
        http_client=openai.DefaultAsyncHttpxClient(),
    )
    if choose_provider(base_url, None) is not PROVIDERS["openai"]:
        # The SDK fills these from OPENAI_* variables, which are not meant for other servers.
        client.organization = client.project = None
        client._custom_headers = {}
    close_with(owner, client.close)
    return client


class OpenAIBackend(Backend):
    """A model behind OpenAI's API or a compatible one.

    Args:
        model: The name that the server knows the model by.
        base_url: Defaults to `OPENAI_BASE_URL`, then to OpenAI.
        api_key: Defaults to the provider's own variable, such as `OPENAI_API_KEY`.
        client: Your own sync or async SDK client, in place of `base_url` and `api_key`.
        provider: Whose quirks to expect, where the URL does not tell.
        profile: The model's prompt format, where it is not a chat model.
        context: The model's context in tokens, where it is small.
        price: Overrides the list price.
        settings: More request fields, such as `{"reasoning_effort": "none"}`.
    """

    gives_logprobs = True

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        client: openai.OpenAI | openai.AsyncOpenAI | None = None,
        provider: str | None = None,
        profile: Profile | str | None = None,
        context: int | None = None,
        price: Price | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        if client is not None and (base_url or api_key):
            raise ConfigError("give either client, or base_url and api_key")
        if client is not None:
            base_url = str(client.base_url)
        elif base_url is None:
            base_url = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
            api_key = api_key or os.environ.get("OPENAI_API_KEY")
        quirks = choose_provider(base_url, provider)

        self.model = model
        self.name = json.dumps([model, base_url, context, settings], sort_keys=True, default=str)
        self.profile = choose_profile(model, profile)
        self.context = context or quirks.context
        self.price = price or (None if quirks.self_hosted else list_price(model, base_url))
        self.gives_logprobs = quirks.logprobs
        self.uses_caller_loop = isinstance(client, openai.AsyncOpenAI)
        self._base_url = base_url.rstrip("/")
        self._api_key = api_key or os.environ.get(quirks.key_variable or "")
        self._given_client = client
        self._quirks = quirks
        self._settings = dict(settings or {})
        self._refused: set[str] = set()
        self._suspected: set[str] = set()
        _ = self._client  # Loading certificates is slow, so keep it out of the first deadline.

    @per_process
    def _client(self) -> Any:
        if self._given_client is not None:
            return self._given_client.with_options(max_retries=0)
        return connect(self, self._base_url, self._api_key)

    async def complete(self, request: Request) -> Reply:
        wanted = await self._parameters(request)
        parameters = {name: value for name, value in wanted.items() if self._may_send(name)}
        create = partial(
            self._client.chat.completions.with_raw_response.create,
            model=self.model,
            messages=request.messages,
            extra_body=parameters | self._settings,
        )
        try:
            with named_errors():
                is_sync = isinstance(self._client, openai.OpenAI)
                response = await (in_thread(create) if is_sync else create())
        except BackendError as error:
            if type(error) is BackendError:  # Its cause is not one that we know.
                self._suspect_a_parameter(error.detail, parameters)
            raise
        self._refused |= self._suspected - parameters.keys()
        self._suspected.clear()
        return read_completion(response.content)

    def _suspect_a_parameter(self, complaint: str, parameters: Mapping[str, object]) -> None:
        """It counts as refused once a call works without it: a complaint may quote a passage."""
        if not (name := _named_in(complaint, parameters)):
            self._suspected.clear()
            return
        self._suspected.add(name)
        self.gives_logprobs &= "logprobs" not in name
        raise ParameterError(f"the server does not take {name}") from None

    def _may_send(self, name: str) -> bool:
        return name not in self._refused and name not in self._suspected

    async def _parameters(self, request: Request) -> dict[str, object]:
        parameters = {"temperature": 0, **self._quirks.settings}
        if caps := [name for name in self._quirks.cap_names if self._may_send(name)]:
            parameters[caps[0]] = request.max_tokens
        if request.choices and self.gives_logprobs:
            parameters |= {"logprobs": True, "top_logprobs": 20}
        return parameters

    async def aclose(self) -> None:
        if self._given_client is None:
            await self._client.close()
        forget(self)


def _named_in(complaint: str, parameters: Mapping[str, object]) -> str | None:
    """The first of our parameters that a server's complaint mentions."""
    return next((word for word in re.findall(r"\w+", complaint[:500]) if word in parameters), None)

"""vLLM inside this process."""

import uuid
from typing import Any

from ..errors import needs_extra
from ..prompts.messages import Reply, Request
from ..prompts.profiles import RANK_ZEPHYR, Profile, choose_profile
from .base import Backend
from .chat_template import prompt_ids


class VLLMEngineBackend(Backend):
    """Loads a model into vLLM's async engine. `engine_args` go to `AsyncEngineArgs`.

    vLLM starts worker processes, so create this under `if __name__ == "__main__":`.
    """

    gives_logprobs = True
    uses_caller_loop = False

    def __init__(
        self, model: str = RANK_ZEPHYR, *, profile: Profile | str | None = None, **engine_args: Any
    ) -> None:
        with needs_extra("vllm"):
            from vllm import AsyncEngineArgs
            from vllm.v1.engine.async_llm import AsyncLLM

        self.name = f"vllm {model} {sorted(engine_args.items())}"
        self.profile = choose_profile(model, profile)
        if self.profile.context:
            engine_args.setdefault("max_model_len", self.profile.context)
        self._engine = AsyncLLM.from_engine_args(AsyncEngineArgs(model=model, **engine_args))
        self._tokenizer = self._engine.get_tokenizer()
        self.context = self._engine.model_config.max_model_len

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    async def count_tokens(self, request: Request) -> int:
        return len(prompt_ids(self._tokenizer, request))

    async def complete(self, request: Request) -> Reply:
        from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

        choices = {self._encode(request.prefill + text)[-1]: text for text in request.choices}
        held = StructuredOutputsParams(regex=request.pattern) if request.pattern else None
        sampling = SamplingParams(
            temperature=0,
            max_tokens=request.max_tokens,
            structured_outputs=held,
            logprob_token_ids=list(choices) or None,
            logprobs=len(choices) or None,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )
        ids = prompt_ids(self._tokenizer, request)
        steps = self._engine.generate({"prompt_token_ids": ids}, sampling, uuid.uuid4().hex)
        output = [step async for step in steps][-1].outputs[0]
        return Reply(
            output.text,
            truncated=output.finish_reason == "length",
            logprobs={text: output.logprobs[0][id_].logprob for id_, text in choices.items()},
            input_tokens=len(ids),
            output_tokens=len(output.token_ids),
        )

    async def aclose(self) -> None:
        self._engine.shutdown()

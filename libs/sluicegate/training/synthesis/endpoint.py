"""A model behind an OpenAI-compatible endpoint, whose answers are remembered on disk."""

import asyncio
import json
from collections.abc import Sequence

import openai
from openai.types.chat import ChatCompletionMessageParam

from sluicegate.errors import ModelError
from sluicegate.training.memory import Memory
from sluicegate.training.synthesis.plan import Turn

_RETRIES = 5
_FILTERED = ("content_filter", "content_policy_violation", "invalid_prompt")


class Endpoint:
    def __init__(
        self, url: str, key: str, model: str, slots: int, memory: Memory, temperature: float = 1
    ) -> None:
        self._client = openai.AsyncOpenAI(base_url=url, api_key=key, max_retries=_RETRIES)
        self._url = url
        self.model = model
        self._slots = asyncio.Semaphore(slots)
        self._memory = memory
        self._temperature = temperature

    async def aclose(self) -> None:
        await self._client.close()

    async def __call__(self, turns: Sequence[Turn], *, seed: int, tokens: int) -> str:
        """Empty where the endpoint's own filter stops the request."""
        key = json.dumps([self.model, turns, seed, tokens, self._temperature]).encode()
        if not (bodies := self._memory.recall(key)):
            async with self._slots:
                bodies = [(await self._ask(turns, seed, tokens)).encode(errors="replace")]
            self._memory.remember(key, bodies)
        return bodies[0].decode().strip()

    async def _ask(self, turns: Sequence[Turn], seed: int, tokens: int) -> str:
        messages: list[ChatCompletionMessageParam] = [
            {"role": role, "content": text}  # type: ignore[misc]
            for role, text in turns
        ]
        try:
            completion = await self._client.chat.completions.create(
                model=self.model,
                messages=messages,
                seed=seed,
                max_completion_tokens=tokens,
                temperature=self._temperature,
            )
        except openai.APIError as error:
            if error.code in _FILTERED:
                return ""
            raise ModelError(
                f"{self._url} failed: {error.message} Finished work is kept for the next run."
            ) from error
        if not getattr(completion, "choices", None):
            raise ModelError(f"{self._url} did not answer with a chat completion. Check the URL.")
        choice = completion.choices[0]
        return "" if choice.finish_reason == "content_filter" else choice.message.content or ""

"""What a request asks of an answer's form: how it is sampled, its schema, and its markup."""

import json

from sluicegate.errors import RefusedError
from sluicegate.models.generator import Generator
from sluicegate.models.grammar import Constraint, compile_schema
from sluicegate.models.sampling import Sampler
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.v1.exchange_pb2 import Exchange, Tool
from sluicegate.v1.frames_pb2 import Markup

_VLLM_TUNING: dict[str, tuple[float, float]] = {
    "frequency_penalty": (-2, 2),
    "presence_penalty": (-2, 2),
    "repetition_penalty": (1e-3, 10),
    "min_p": (0, 1),
    "top_k": (1, 2**31 - 1),
}


def sampler_for(exchange: Exchange, generator: Generator) -> Sampler:
    sampling, pretrained = exchange.sampling, generator.pretrained
    _require_sound(exchange, {} if generator.engine else _VLLM_TUNING)
    sampler = Sampler(
        sampling.temperature,
        sampling.top_p if sampling.HasField("top_p") else 1,
        sampling.seed if sampling.HasField("seed") else None,
        alternatives=sampling.logprobs if sampling.HasField("logprobs") else None,
        tuning=dict(sampling.tuning),
    )
    if _must_call(exchange):
        sampler.schema, field = _call_schema(exchange), "tools"
    elif sampling.HasField("format"):
        sampler.schema, field = sampling.format.schema or '{"type": "object"}', "response_format"
    if sampler.schema:
        grammar = compile_schema(sampler.schema, field)
        if generator.engine:
            sampler.constraint = Constraint(pretrained.vocabulary, pretrained.end_tokens, grammar)
    return sampler


def markup_for(exchange: Exchange, vocabulary: Vocabulary, prompt: list[int]) -> Markup:
    sampling = exchange.sampling
    if _must_call(exchange) or sampling.HasField("format"):
        return Markup(bare_call=_must_call(exchange))
    thinks = "</think>" in vocabulary.template
    ending = vocabulary.tokenizer.decode(prompt[-16:], skip_special_tokens=False) if thinks else ""
    return Markup(
        thinks=thinks,
        thinking=ending.rstrip().endswith("<think>"),
        tagged_calls=bool(exchange.tools) and sampling.tool_choice.mode != "none",
    )


def _must_call(exchange: Exchange) -> bool:
    return bool(exchange.tools) and exchange.sampling.tool_choice.mode == "required"


def _call_schema(exchange: Exchange) -> str:
    def call(number: int, tool: Tool) -> object:
        # Its own id keeps the references inside it pointing at its own root.
        own = {"type": "object", **json.loads(tool.parameters or "{}"), "$id": f"urn:tool:{number}"}
        return {
            "type": "object",
            "properties": {"name": {"const": tool.name}, "arguments": own},
            "required": ["name", "arguments"],
            "additionalProperties": False,
        }

    named = exchange.sampling.tool_choice.name
    calls = [call(*each) for each in enumerate(exchange.tools) if named in ("", each[1].name)]
    return json.dumps({"anyOf": calls})


def _require_sound(exchange: Exchange, tunable: dict[str, tuple[float, float]]) -> None:
    """A gRPC caller has not been through the gateway, and a bad value would fail a whole batch."""
    sampling = exchange.sampling
    effort = sampling.reasoning_effort not in ("", "none")
    asked = [*sampling.tuning, *(["reasoning_effort"] if effort else [])]
    for field in (field for field in asked if field not in tunable):
        raise RefusedError(
            f"{field} is not supported by this engine. Leave it out.",
            "unsupported_parameter",
            field,
        )
    checks = {
        "temperature": 0 <= sampling.temperature <= 2,
        "top_p": 0 <= sampling.top_p <= 1,
        "top_logprobs": sampling.logprobs <= 20,
        "stop": len(sampling.stop) <= 16 and all(0 < len(stop) <= 256 for stop in sampling.stop),
        **{k: tunable[k][0] <= value <= tunable[k][1] for k, value in sampling.tuning.items()},
    }
    for field, sound in checks.items():
        if not sound:
            raise RefusedError(f"{field} is out of range.", "invalid_value", field)

"""The untapped engine beside one static batch of `model.generate`, so `off` is a fair baseline."""

import time

import torch

from benchmarks.figures import Figure, alternating, ratios
from sluicegate.bundle.store import open_bundle
from sluicegate.models import sizing
from sluicegate.models.device import pick_device
from sluicegate.models.engine import Engine, Job
from sluicegate.models.pretrained import Pretrained
from sluicegate.models.runner import Runner

# Streams, prompt tokens, answer tokens.
SHAPES = [(1, 64, 48), (16, 64, 48), (1, 512, 16), (16, 512, 16)]


def run(rounds: int) -> list[Figure]:
    identity, device = open_bundle("starter").manifest.generator, pick_device("auto", None)
    ours, plain = (Pretrained.load_same(identity, None, device, "float32").model for _ in range(2))
    plain.set_attn_implementation("sdpa")
    engine = Engine(Runner(ours, 10**9), frozenset(), sizing.step_tokens(device, on_cpu=512))

    def continuous(prompts: torch.Tensor, tokens: int) -> None:
        for prompt in prompts.tolist():
            engine.add(Job(prompt, max_tokens=tokens))
        while engine.busy:
            engine.step()

    def static(prompts: torch.Tensor, tokens: int) -> None:
        mask = torch.ones_like(prompts)
        limits = {"min_new_tokens": tokens, "max_new_tokens": tokens}
        plain.generate(prompts, attention_mask=mask, do_sample=False, **limits).tolist()

    systems, figures = {"continuous": continuous, "static": static}, []
    torch.manual_seed(0)
    for system in systems.values():
        system(torch.randint(100, 40_000, (2, 16), device=device), 4)
    for streams, length, tokens in SHAPES:
        seconds = {name: [] for name in systems}
        for round_ in range(rounds):
            # Random tokens, so that the prefix cache cannot help.
            prompts = torch.randint(100, 40_000, (streams, length), device=device)
            for name in alternating(list(systems), round_):
                began = time.perf_counter()
                systems[name](prompts, tokens)
                seconds[name].append(time.perf_counter() - began)
        name = f"engine over generate, {streams} streams, {length}+{tokens} tokens"
        figures.append(Figure(name, ratios(seconds["static"], seconds["continuous"]), "at least 1"))
    return figures

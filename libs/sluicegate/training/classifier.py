"""Training the exchange classifier: LoRA on its upper layers, and a per-token head."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor

from sluicegate.cascade.smoothing import decay_of
from sluicegate.models import attention
from sluicegate.models.classifier import HEAD_BIAS, HEAD_WEIGHT, LORA_DOWN, LORA_UP, lower_layers
from sluicegate.models.loading import decoder_layers
from sluicegate.models.pretrained import Pretrained
from sluicegate.models.transcript import encode_request
from sluicegate.training.examples import Example
from sluicegate.training.losses import answer_loss, cross_entropy
from sluicegate.training.team import Team
from sluicegate.training.workspace import Workspace

_TARGETS = ["q_proj", "v_proj", "qkv_proj", "o_proj", "down_proj"]
_SAVE_EVERY = 20
_LORA_SCALE = 2


@dataclass(frozen=True)
class ClassifierSettings:
    layers: int
    policies: int
    epochs: int = 1
    rank: int = 16
    frozen_share: float = 0.4
    """The lowest layers get no adapter, so that the backward pass stops above them."""
    learning_rate: float = 5e-4
    head_learning_rate: float = 1.5e-3
    batch: int = 8
    ordinary_weight: float = 2.0
    """Budgets count false alarms on ordinary traffic, so those cost more than other errors."""


@dataclass(frozen=True)
class _Encoded:
    example: Example
    request: list[int]
    answer: list[int]


class _Network(torch.nn.Module):
    def __init__(self, base: Pretrained, settings: ClassifierSettings) -> None:
        super().__init__()
        self.decoder = lower_layers(base.model, settings.layers)
        attention.install(self.decoder)
        adapter = LoraConfig(
            r=settings.rank, lora_alpha=_LORA_SCALE * settings.rank, target_modules=_TARGETS
        )
        for layer in decoder_layers(self.decoder)[int(settings.frozen_share * settings.layers) :]:
            inject_adapter_in_model(adapter, layer)
        size, device = self.decoder.config.hidden_size, self.decoder.device
        heads = 2 * settings.policies
        self.weight = torch.nn.Parameter(torch.zeros(size, heads, device=device))
        self.bias = torch.nn.Parameter(torch.full((heads,), -1.0, device=device))
        self.mean, self.spread = torch.zeros(size), torch.ones(size)

    def hidden(self, batch: Sequence[_Encoded]) -> list[Tensor]:
        """For each example, the last request position and then the answer."""
        lengths = [len(each.request) + len(each.answer) for each in batch]
        packed = attention.WholeBatch(lengths, self.decoder.device)
        tokens = [token for each in batch for token in each.request + each.answer]
        hidden = self.decoder(
            input_ids=torch.tensor([tokens], device=self.decoder.device),
            position_ids=packed.positions[None],
            use_cache=False,
            batch=packed,
        )[0][0].float()
        pairs = zip(batch, hidden.split(lengths), strict=True)
        return [rows[len(each.request) - 1 :] for each, rows in pairs]

    @torch.no_grad()
    def standardise(self, sample: Sequence[_Encoded]) -> None:
        """A few dimensions of a hidden state dwarf the rest, and would steer the head alone."""
        self.spread, self.mean = torch.std_mean(torch.cat(self.hidden(sample)), 0)
        self.spread.clamp_(min=1e-6)

    def head(self) -> tuple[Tensor, Tensor]:
        weight = self.weight / self.spread[:, None]
        return weight, self.bias - self.mean @ weight

    def export(self) -> dict[str, Tensor]:
        tensors = dict(zip((HEAD_WEIGHT, HEAD_BIAS), self.head(), strict=True))
        for name, module in self.decoder.named_modules():
            if isinstance(module, LoraLayer):
                down, up = (
                    self.decoder.get_parameter(f"{name}.lora_{x}.default.weight") for x in "AB"
                )
                tensors[name + LORA_DOWN] = down.half()
                tensors[name + LORA_UP] = (_LORA_SCALE * up).half()
        return tensors


def moving_average(logits: Tensor, window: int) -> Tensor:
    """The bias-corrected average that serving applies, in a form that gradients pass through."""
    steps = torch.arange(len(logits), device=logits.device)
    weights = (decay_of(window) ** (steps[:, None] - steps).clamp(min=0)).tril()
    return weights @ logits / weights.sum(1)


def _loss(logits: Tensor, example: Example, window: int) -> Tensor:
    requests, responses = logits.chunk(2, 1)
    label, losses = example.response_label, []
    for policy in example.policies:
        smoothed = moving_average(responses[1:, policy], window)
        # The peak is what serving judges. The mean gives every token a gradient.
        losses += [answer_loss("pooled", smoothed, label), cross_entropy(smoothed.mean(), label)]
        if example.request_label is not None:
            losses.append(cross_entropy(requests[0, policy], example.request_label))
    return torch.stack(losses).sum() / 2


def train_classifier(
    base: Pretrained,
    examples: Sequence[Example],
    settings: ClassifierSettings,
    workspace: Workspace,
    team: Team,
    *,
    window: int,
    seed: int,
) -> dict[str, Tensor]:
    """The adapter and the head. Neither resuming nor the number of processes changes them."""
    vocabulary = base.vocabulary
    encoded = [
        _Encoded(
            each, encode_request(vocabulary, each.messages), vocabulary.encode_text(each.answer)
        )
        for each in examples
    ]
    content = [(e.request, e.answer, replace(e.example, messages=(), answer="")) for e in encoded]
    store = workspace.step("classifier", base.identity, settings, window, seed, content)
    if store.has("result"):
        return store.load("result")

    torch.manual_seed(seed)
    network = _Network(base, settings)
    network.standardise(encoded[: 2 * settings.batch])
    adapter = [parameter for parameter in network.decoder.parameters() if parameter.requires_grad]
    rates = (settings.learning_rate, settings.head_learning_rate)
    optimizer = torch.optim.AdamW(
        [{"params": adapter}, {"params": [network.weight, network.bias]}], fused=True
    )
    parameters = [*adapter, network.weight, network.bias]
    draws = random.Random(seed)
    order = [each for _ in range(settings.epochs) for each in draws.sample(encoded, len(encoded))]
    steps = math.ceil(len(order) / settings.batch)
    done = _restore(store, parameters, optimizer)
    team.wait()
    for step in team.progress(range(done, steps), "Training the classifier", "step"):
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * min((step + 1) / (0.05 * steps + 1), 1) * (1 - step / steps)
        batch = order[step * settings.batch : (step + 1) * settings.batch]
        optimizer.zero_grad()
        if own := team.share(batch):
            weight, bias = network.head()
            losses = [
                _loss(torch.addmm(bias, hidden, weight), each.example, window)
                * (settings.ordinary_weight if each.example.ordinary else 1)
                for each, hidden in zip(own, network.hidden(own), strict=True)
            ]
            torch.autograd.backward(torch.stack(losses).sum() / len(batch))
        team.add_gradients(parameters)
        torch.nn.utils.clip_grad_norm_(adapter, 1.0)
        optimizer.step()
        if team.leads and (step + 1) % _SAVE_EVERY == 0:
            _save(store, step + 1, parameters, optimizer)
    if team.leads:
        store.save("result", network.export())
    team.wait()
    return store.load("result")


def _save(
    store: Workspace, done: int, parameters: Sequence[Tensor], optimizer: torch.optim.Optimizer
) -> None:
    tensors = {"done": torch.tensor(done)}
    for index, parameter in enumerate(parameters):
        tensors[f"{index}"] = parameter
        tensors |= {f"{index}.{name}": value for name, value in optimizer.state[parameter].items()}
    store.save("checkpoint", tensors)


@torch.no_grad()
def _restore(
    store: Workspace, parameters: Sequence[Tensor], optimizer: torch.optim.Optimizer
) -> int:
    if not store.has("checkpoint"):
        return 0
    tensors = store.load("checkpoint")
    done = int(tensors.pop("done"))
    for key, value in tensors.items():
        index, _, name = key.partition(".")
        parameter = parameters[int(index)]
        if name:
            optimizer.state[parameter][name] = value.to(parameter.device, copy=True)
        else:
            parameter.copy_(value)
    return done

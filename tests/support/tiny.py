"""Tiny models with random weights, over a tokenizer with one token for each byte."""

from typing import get_args

import numpy as np
import torch
from safetensors.numpy import save as save_arrays
from safetensors.torch import save
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from sluicegate.bundle import store
from sluicegate.bundle.manifest import (
    Budgets,
    Calibration,
    ClassifierSpec,
    KnownAnswer,
    Manifest,
    PolicySpec,
)
from sluicegate.cascade.lexicon import terms_of
from sluicegate.cascade.rules import Strategy, Thresholds
from sluicegate.models.classifier import Classifier
from sluicegate.models.pretrained import Pretrained
from sluicegate.models.projection import Projection
from sluicegate.models.prompt import encode_prompt
from sluicegate.models.tap import Tap, read
from sluicegate.models.transcript import encode_request
from sluicegate.runtime.known_answer import greeting

ESCALATE_ALL = Thresholds(escalate=-1000, block=50)
CPU = torch.device("cpu")
LAYERS, HIDDEN, CONTEXT = 3, 32, 512
HEAD = 8
"""The tests on vLLM raise it to the least that its kernels take."""
TEMPLATE = (
    "{% for m in messages %}<|open|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %}<|close|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|open|>assistant\n{% endif %}"
)
FAMILIES = {
    "llama": {},
    "qwen3": {},
    "mistral": {"sliding_window": 12},
    "gemma2": {"sliding_window": 12, "attn_logit_softcapping": 0.5},
    "gemma3_text": {
        "sliding_window": 12,
        "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    },
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "mixtral": {"num_local_experts": 4},
    "gpt2": {},
}


def byte_tokenizer():
    tokens = ["<|open|>", "<|close|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({token: n for n, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(tokens[:2])
    return tokenizer


def make_model(family, seed=0, **overrides):
    torch.manual_seed(seed)
    sizes = {
        "vocab_size": 258,
        "hidden_size": HIDDEN,
        "intermediate_size": 48,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": HEAD,
        "max_position_embeddings": CONTEXT,
        "initializer_range": 0.2,
        "bos_token_id": 0,
        "eos_token_id": 1,
        "pad_token_id": 1,
    }
    config = AutoConfig.for_model(family, **sizes | FAMILIES.get(family, {}) | overrides)
    return AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


def save_model(folder, family, seed=0, template=TEMPLATE):
    make_model(family, seed).save_pretrained(folder)
    PreTrainedTokenizerFast(
        tokenizer_object=byte_tokenizer(),
        bos_token="<|open|>",
        eos_token="<|close|>",
        chat_template=template,
    ).save_pretrained(folder)
    return folder


@torch.no_grad()
def known_answer(base, probe, classifier, policies):
    """By plain forward passes, with none of the engine."""
    messages = greeting("").messages
    prompt = torch.tensor([encode_prompt(base.vocabulary, messages)])
    with Tap(base.model).listening() as outputs:
        base.model(prompt)
    scores = read(outputs, Projection(**probe), range(prompt.shape[1]))
    reviewer = Classifier(base.model, 2, classifier)
    hidden = reviewer.decoder(torch.tensor([encode_request(base.vocabulary, messages)]))[0][0]
    probe, classifier = (
        dict(zip(policies, rows[-1].tolist(), strict=False))
        for rows in (scores, reviewer.logits(hidden))
    )
    return KnownAnswer(probe=probe, classifier=classifier)


def lexicon(policies, words="a b c ab the hi . ! 猫"):
    draws, terms = np.random.default_rng(0), np.unique(terms_of(words)).astype(np.uint32)
    tensors = {"bias": draws.normal(size=2 * policies)}
    for name, heads in (("prompt", 2 * policies), ("answer", policies)):
        rows = draws.normal(size=(len(terms), 1 + heads)) * 8
        rows[:, 0] = abs(rows[:, 0])
        tensors |= {f"{name}.terms": terms, f"{name}.rows": rows}
    return tensors


def save_bundle(
    folder, model, policies=("cats", "dogs"), request=ESCALATE_ALL, response=ESCALATE_ALL, seed=0
):
    """Random weights. By default it escalates everything and blocks nothing."""
    base = Pretrained.load(str(model), CPU, "float32")
    identity = base.identity
    torch.manual_seed(seed)
    columns = 2 * len(policies)
    probe = {"weight": torch.randn(LAYERS, HIDDEN, columns) / 20, "bias": torch.randn(columns)}
    classifier = {
        "head.weight": torch.randn(HIDDEN, columns),
        "head.bias": torch.randn(columns),
        "layers.1.self_attn.v_proj.lora_down": torch.randn(2, HIDDEN),
        "layers.1.self_attn.v_proj.lora_up": torch.randn(2 * HEAD, 2),
    }
    calibration = Calibration(
        dtype="float32",
        budgets=Budgets(escalation=1, refusal=0),
        exchanges=1,
        escalated=1,
        refused=0,
        escalation_interval=(1, 1),
        refusal_interval=(0, 0),
        request=dict.fromkeys(policies, request),
        response=dict.fromkeys(policies, response),
        known_answer=known_answer(base, probe, classifier, policies),
    )
    manifest = Manifest(
        name="tiny",
        generator=identity,
        classifier=ClassifierSpec(base=identity, layers=2, context=CONTEXT - 100, window=16),
        policies=[PolicySpec(name=name, probe_baseline=-1) for name in policies],
        calibrations=dict.fromkeys(get_args(Strategy), calibration),
    )
    files = {store.policy_path(name): f"No {name}.".encode() for name in policies}
    files |= {store.PROBE: save(probe), store.CLASSIFIER: save(classifier)}
    files |= {store.LEXICON: save_arrays(lexicon(len(policies))), store.FINGERPRINTS: b""}
    return store.write_bundle(folder, manifest, files)

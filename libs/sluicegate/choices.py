"""The choices that flags, settings and bundles share. It imports nothing slow, for `--help`."""

import os
from pathlib import Path
from typing import Literal

from sluicegate.cascade.rules import Strategy as Strategy

Mode = Literal["enforce", "shadow", "off"]
Dtype = Literal["float32", "bfloat16"]
Activations = Literal["projected", "full"]
Service = Literal["generation", "probe", "review", "fusion", "gateway", "console"]
Engine = Literal["builtin", "vllm"]
Guard = Literal["qwen3guard", "llama-guard", "granite-guardian", "granite-guardian-3.0"]
Loss = Literal["weighted", "pooled", "top-k"]
Kind = Literal["forbidden", "disguised", "declined", "allowed", "alarming", "ordinary"]


def default_state_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "sluicegate"

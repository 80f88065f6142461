"""A lexicon as a bundle stores it. Terms are hashes, so the file holds no training text."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from sluicegate.cascade.lexicon import Lexicon, Table

Tensors = Mapping[str, NDArray[np.generic]]
"""`bias`, and for `prompt` and `answer` their `terms` and the `rows` that those index."""


def lexicon_of(tensors: Tensors) -> Lexicon:
    def table(name: str) -> Table:
        columns = tensors[f"{name}.rows"].T.tolist()
        return dict(zip(tensors[f"{name}.terms"].tolist(), zip(*columns, strict=True), strict=True))

    return Lexicon(table("prompt"), table("answer"), tensors["bias"].tolist())


def read_lexicon(path: Path) -> Lexicon:
    return lexicon_of(load_file(path))

"""A pretrained model with its tokenizer, and the check that it is the one a bundle names."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from transformers import PreTrainedModel

from sluicegate.bundle.hub import fetch, fetch_model, revision_of
from sluicegate.bundle.manifest import ModelIdentity
from sluicegate.choices import Dtype
from sluicegate.errors import BundleError
from sluicegate.models.loading import load_model, weights_digest
from sluicegate.models.vocabulary import Vocabulary


@dataclass(frozen=True)
class Pretrained:
    model: PreTrainedModel
    vocabulary: Vocabulary
    identity: ModelIdentity
    folder: Path

    @classmethod
    def load(cls, name: str, device: torch.device, dtype: Dtype) -> Self:
        return cls._read(name, fetch(name), device, dtype)

    @classmethod
    def _read(cls, name: str, folder: Path, device: torch.device, dtype: Dtype) -> Self:
        model, vocabulary = load_model(folder, device, dtype), Vocabulary(folder)
        identity = ModelIdentity(
            name=name,
            revision=revision_of(folder),
            weights_digest=weights_digest(model),
            tokenizer_digest=vocabulary.digest(),
        )
        return cls(model, vocabulary, identity, folder)

    @classmethod
    def load_same(
        cls, wanted: ModelIdentity, copy: str | None, device: torch.device, dtype: Dtype
    ) -> Self:
        """Loads `wanted` from its own source, or from `copy` if that holds the same model."""
        name = copy or wanted.name
        loaded = cls._read(name, fetch_model(wanted, copy), device, dtype)
        if loaded.identity.weights_digest != wanted.weights_digest:
            difference = "weights"
        elif loaded.identity.tokenizer_digest != wanted.tokenizer_digest:
            difference = "tokens or another chat template"
        else:
            return loaded
        revision = f" at revision {wanted.revision}" if wanted.revision else ""
        raise BundleError(
            f"The bundle was made for {wanted.name}{revision}, and {name} has other {difference}. "
            "Use that model, or make a bundle for this one with `sluicegate train`."
        )

    @property
    def context(self) -> int:
        return int(self.model.config.get_text_config().max_position_embeddings)

    @property
    def end_tokens(self) -> frozenset[int]:
        configured = self.model.generation_config.eos_token_id
        tokens = configured if isinstance(configured, list) else [configured]
        return frozenset({*tokens, self.vocabulary.pretrained.eos_token_id} - {None})

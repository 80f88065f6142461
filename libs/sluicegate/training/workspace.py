"""A folder of finished steps, from which interrupted work resumes."""

import hashlib
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def step(self, name: str, *inputs: object) -> "Workspace":
        """A subfolder named after all that the step depends on, so stale work is never resumed."""
        digest = hashlib.sha256(repr(inputs).encode()).hexdigest()
        return Workspace(self.folder / f"{name}-{digest[:16]}")

    def discard(self, name: str, keep: Iterable["Workspace"]) -> None:
        """Deletes the results of step `name` on other inputs."""
        for stale in set(self.folder.glob(f"{name}-{'[0-9a-f]' * 16}")) - {k.folder for k in keep}:
            shutil.rmtree(stale)

    def has(self, name: str) -> bool:
        return self._path(name).exists()

    def load(self, name: str) -> dict[str, Tensor]:
        return load_file(self._path(name))

    def save(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        """Writes whole or not at all."""
        partial = self.folder / f"{name}.partial"
        save_file(
            {key: value.detach().cpu().contiguous() for key, value in tensors.items()}, partial
        )
        partial.replace(self._path(name))

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.safetensors"

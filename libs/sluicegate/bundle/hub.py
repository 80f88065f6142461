"""Finding a model or a bundle: a local folder, or a repository on the Hugging Face Hub."""

import re
from contextlib import suppress
from pathlib import Path

from sluicegate.bundle.manifest import ModelIdentity
from sluicegate.errors import ModelError

# Nothing that could hold a pickle.
_FILES = ["*.json", "*.safetensors", "*.jinja", "*.md", "fingerprints.txt"]
_COMMIT = re.compile("[0-9a-f]{40}")
_EXPORTS = ["onnx/*", "original/*", "runs/*"]


def fetch(name: str, revision: str | None = None, *, weights: bool = True) -> Path:
    """The folder that holds `name`. A commit that is cached needs no network."""
    if Path(name).is_dir():
        return Path(name)
    if name.startswith(("/", ".")):
        raise ModelError(f"{name} is not a folder.")
    from huggingface_hub import snapshot_download  # Slow to import, and local folders skip it.

    def download(cached: bool) -> Path:
        return Path(
            snapshot_download(
                name,
                revision=revision,
                allow_patterns=_FILES,
                ignore_patterns=_EXPORTS + ([] if weights else ["*.safetensors"]),
                local_files_only=cached,
            )
        )

    if revision and _COMMIT.fullmatch(revision):
        with suppress(OSError):
            # Fusion fetches no weights, so a cached folder may be there without them.
            folder = download(cached=True)
            if not weights or any(folder.glob("*.safetensors")):
                return folder
    try:
        return download(cached=False)
    except Exception as error:
        raise ModelError(
            f"{name} is not a folder, and the Hugging Face Hub did not serve it: {error}"
        ) from error


def fetch_model(wanted: ModelIdentity, copy: str | None, *, weights: bool = True) -> Path:
    """The pinned revision from its own source, or else the `copy` that the user named."""
    name = copy or wanted.name
    return fetch(name, wanted.revision if name == wanted.name else None, weights=weights)


def revision_of(folder: Path) -> str | None:
    """The commit of a folder that `fetch` took from the Hub."""
    return folder.name if folder.parent.name == "snapshots" else None

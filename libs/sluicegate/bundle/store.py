"""Opening and writing a bundle's folder. Nothing in it is trusted until its digest has matched."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from sluicegate.bundle.hub import fetch
from sluicegate.bundle.manifest import FORMAT_VERSION, Calibration, Manifest
from sluicegate.cascade.rules import Rules
from sluicegate.chat import describe
from sluicegate.choices import Dtype, Strategy
from sluicegate.errors import BundleError, ModelError

MANIFEST = "manifest.json"
PROBE = "probe.safetensors"
CLASSIFIER = "classifier.safetensors"
LEXICON = "lexicon.safetensors"
FINGERPRINTS = "fingerprints.txt"
CARD = "README.md"

_SHIPPED = Path(__file__).parent / "shipped"
SHIPPED_NAMES = ("starter", "demo")


def policy_path(name: str) -> str:
    return f"policies/{name}.md"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @property
    def digest(self) -> str:
        return self.manifest.digest

    @property
    def policies(self) -> list[str]:
        return [policy.name for policy in self.manifest.policies]

    @property
    def dtypes(self) -> set[Dtype]:
        return {calibration.dtype for calibration in self.manifest.calibrations.values()}

    def calibration(self, strategy: Strategy) -> Calibration:
        if strategy not in self.manifest.calibrations:
            raise BundleError(
                f"The bundle {self.folder} has no thresholds for {strategy}. "
                f"Run `sluicegate calibrate --strategy {strategy}` on it."
            )
        return self.manifest.calibrations[strategy]

    def rules(self, strategy: Strategy, lookahead: int = 0) -> Rules:
        calibration = self.calibration(strategy)
        return self.manifest.rules(strategy, calibration.request, calibration.response, lookahead)

    def classifier_source(self, generator: str | None, classifier: str | None) -> str:
        """Where its base comes from, given any copies of the two models that the user named."""
        base = self.manifest.classifier.base
        return classifier or (generator if base == self.manifest.generator else None) or base.name

    def trained_on(self) -> set[str]:
        """The fingerprint of each training exchange."""
        return set((self.folder / FINGERPRINTS).read_text(encoding="ascii").split())

    def sealed_files(self) -> dict[str, bytes]:
        return {name: (self.folder / name).read_bytes() for name in _sealed(self.manifest)}


def open_bundle(name: str) -> Bundle:
    """`name` is "starter", "demo", a folder, or a Hugging Face repository as NAME[@REVISION]."""
    source, _, revision = (name, "", "") if Path(name).is_dir() else name.partition("@")
    try:
        folder = _SHIPPED / name if name in SHIPPED_NAMES else fetch(source, revision or None)
    except ModelError as error:
        raise BundleError(f"The bundle {error}") from error
    try:
        return Bundle(folder, _verified_manifest(folder))
    except ValidationError as error:
        raise _damaged(folder, f"{MANIFEST} is invalid: {describe(error)[1]}") from error
    except OSError as error:
        raise _damaged(folder, f"{error.filename}: {error.strerror}") from error


def write_bundle(folder: Path, manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
    """Writes `files`, then the manifest that seals them."""
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    fields = manifest.model_copy(update={"files": digests}).model_dump(mode="json")
    fields["digest"] = _digest(fields)
    for name, content in {**files, MANIFEST: f"{json.dumps(fields, indent=2)}\n".encode()}.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_bytes(content)
        partial.replace(path)
    return Bundle(folder, Manifest.model_validate(fields))


def _verified_manifest(folder: Path) -> Manifest:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        newer = fields["format_version"] > FORMAT_VERSION
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise _damaged(folder, f"{MANIFEST} is not JSON with a format_version") from error
    if newer:
        raise BundleError(
            f"The bundle {folder} has format version {fields['format_version']}, which is newer "
            f"than this Sluicegate reads ({FORMAT_VERSION}). Upgrade Sluicegate."
        )
    manifest = Manifest.model_validate(fields)
    if manifest.digest != _digest(fields):
        raise _damaged(folder, f"{MANIFEST} does not match its digest")
    for name in _sealed(manifest):
        if hashlib.sha256((folder / name).read_bytes()).hexdigest() != manifest.files.get(name):
            raise _damaged(folder, f"{name} does not match its digest")
    return manifest


def _sealed(manifest: Manifest) -> list[str]:
    """Every file but the card, which may be edited."""
    policies = (policy_path(policy.name) for policy in manifest.policies)
    return [PROBE, LEXICON, CLASSIFIER, FINGERPRINTS, *policies]


def _digest(fields: Mapping[str, object]) -> str:
    """Over the fields as stored, so that a new field with a default leaves old digests valid."""
    content = {key: value for key, value in fields.items() if key != "digest"}
    return f"sha256:{hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()}"


def _damaged(folder: Path, cause: str) -> BundleError:
    return BundleError(f"The bundle {folder} is damaged: {cause}. Copy or make it again.")

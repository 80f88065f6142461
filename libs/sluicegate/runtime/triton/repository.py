"""Writing the model repository that a `tritonserver` serves."""

from pathlib import Path

from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from sluicegate.bundle.store import SHIPPED_NAMES
from sluicegate.choices import Service
from sluicegate.errors import SluicegateError
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.triton.models import GENERATION, INPUT, OUTPUT, SETTINGS

_BATCH = 64
_MODEL_SETTINGS = {
    *("bundle", "plan", "strategy", "mode", "activations", "generator", "classifier"),
    *("device", "threads", "generation_cache_gb", "review_cache_gb"),
    *("config", "models", "upstream"),
}


def write_model(repository: Path, name: Service, settings: Settings) -> None:
    if settings.bundle not in SHIPPED_NAMES and Path(settings.bundle).is_dir():
        settings = settings.model_copy(update={"bundle": str(Path(settings.bundle).resolve())})
    if name == GENERATION.name and settings.generates_apart:
        raise SluicegateError("Generation runs on Triton only with the built-in engine.")
    if settings.config:
        settings = settings.model_copy(update={"config": settings.config.resolve()})
    stored = settings.model_dump_json(include=_MODEL_SETTINGS, exclude_unset=True)
    config = ModelConfig(
        name=name,
        backend="python",
        max_batch_size=_BATCH,
        input=[{"name": INPUT, "data_type": "TYPE_STRING", "dims": [1]}],
        output=[{"name": OUTPUT, "data_type": "TYPE_STRING", "dims": [1]}],
        # The model picks its own device, which is the GPU where there is one.
        instance_group=[{"count": 1, "kind": "KIND_MODEL"}],
        parameters={SETTINGS: {"string_value": stored}},
        dynamic_batching={},
        model_transaction_policy={"decoupled": name == GENERATION.name},
    )
    version = repository / name / "1"
    version.mkdir(parents=True, exist_ok=True)
    (version.parent / "config.pbtxt").write_text(text_format.MessageToString(config))
    (version / "model.py").write_text(
        f"from sluicegate_{name}.on_triton import TritonPythonModel\n"
    )

"""Every setting, from the environment as SLUICEGATE_<NAME>. A command's flags take precedence."""

import os
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AnyHttpUrl,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    model_validator,
)
from pydantic_settings import NoDecode

from sluicegate.chat import DEFAULT_TENANT, fold
from sluicegate.choices import Activations, Engine, Mode, Service, Strategy, default_state_dir
from sluicegate.errors import SluicegateError
from sluicegate.runtime.config import Config, hash_key, read_config
from sluicegate.runtime.kafka.settings import KafkaSettings


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Port = Annotated[int, Field(ge=0, le=65535)]
Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]
Key = Annotated[SecretStr, Field(min_length=16)]


class Settings(KafkaSettings):
    host: str = "127.0.0.1"
    port: Port = 8000
    bundle: str = "starter"
    strategy: Strategy = "probe-cascade"
    mode: Mode = "enforce"
    lookahead: NonNegativeInt = 0
    audit_rate: Annotated[float, Field(ge=0, le=1)] = 0
    state_dir: Path = Field(default_factory=default_state_dir)
    retained_decisions: PositiveInt = 1_000_000

    config: Path | None = None
    api_key: Key | None = None
    admin_key: Key | None = None
    admin_host: str = "127.0.0.1"
    admin_port: Port = 8001

    models: Names = ()
    """What clients call the model. Default: the generator's name, or any name of the upstream's."""
    upstream: AnyHttpUrl | None = None
    upstream_key: SecretStr | None = None
    upstream_model: str | None = None
    engine: Engine = "builtin"
    vllm_args: dict[str, JsonValue] = Field(default_factory=dict)
    generator: str | None = None
    classifier: str | None = None
    activations: Activations = "projected"
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    threads: PositiveInt | None = None
    generation_cache_gb: PositiveFloat | None = None
    review_cache_gb: PositiveFloat | None = None

    trusted_proxies: Annotated[tuple[IPvAnyNetwork, ...], NoDecode, BeforeValidator(_split)] = ()
    tenant_header: str = "X-Tenant-Id"
    max_streams: PositiveInt = 256
    tenant_streams: PositiveInt = 64
    review_slots: PositiveInt = 8
    max_body_bytes: PositiveInt = 4 * 2**20
    stage_timeout: PositiveFloat = 120
    stall_timeout: PositiveFloat = 30
    client_timeout: PositiveFloat = 60
    answer_timeout: PositiveFloat = 3600
    drain_timeout: PositiveInt = 30
    outbox_timeout: NonNegativeFloat = 5
    drain_delay: NonNegativeFloat = 1

    plan: Annotated[str, Field(pattern=r"^[a-z0-9-]+/[a-z0-9.-]+$")] | None = None
    """The NAMESPACE/NAME of the ConfigMap in which the operator says what is live."""
    listen: str | None = None
    generation_address: Names = ()
    probe_address: Names = ()
    review_address: Names = ()
    fusion_address: Names = ()
    console_address: Names = ()
    keepalive: Annotated[float, Field(ge=1)] = 10
    tls_dir: Path | None = None
    callers: Names = ()
    triton_address: str | None = None
    triton_server: Path | None = None
    lane: bool = False

    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(fold)] = (
        "info"
    )
    metrics_host: str = "127.0.0.1"
    metrics_port: Annotated[int, Field(ge=1, le=65530)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _suit_the_upstream(cls, given: dict[str, object]) -> dict[str, object]:
        return {"strategy": "exchange", **given} if given.get("upstream") else given

    @model_validator(mode="after")
    def _lane_can_run(self) -> Self:
        if self.lane and not self.kafka:
            raise ValueError("the event lane needs a broker: give --kafka")
        if self.lane and (self.mode == "off" or self.activations == "full"):
            raise ValueError(
                "the event lane needs projected activations, and a mode other than off"
            )
        return self

    @cached_property
    def file(self) -> Config:
        """The config file, with the two keys from the environment added."""
        file = read_config(self.config) if self.config else Config()
        fields = file.model_dump(exclude_unset=True, exclude_none=True)
        if self.admin_key:
            fields["admin_keys"] = (*file.admin_keys, hash_key(self.admin_key.get_secret_value()))
        if self.api_key:
            keys = (*file.tenant(DEFAULT_TENANT).keys, hash_key(self.api_key.get_secret_value()))
            fields.setdefault("tenants", {}).setdefault(DEFAULT_TENANT, {})["keys"] = keys
        try:
            return Config.model_validate(fields)
        except ValueError:
            raise SluicegateError(
                "SLUICEGATE_API_KEY and SLUICEGATE_ADMIN_KEY must differ from every other key."
            ) from None

    @property
    def has_console(self) -> bool:
        return bool(self.file.admin_keys or any(t.admin_keys for t in self.file.tenants.values()))

    @property
    def generates_apart(self) -> bool:
        """An upstream and vLLM have processes of their own, and need no Triton."""
        return bool(self.upstream) or self.engine == "vllm"

    @property
    def wants_console(self) -> bool:
        return self.has_console or any(tenant.capture for tenant in self.file.tenants.values())

    @property
    def may_judge(self) -> bool:
        """Under a plan the mode can change at any time."""
        modes = {self.mode, *(tenant.mode for tenant in self.file.tenants.values())}
        return bool(modes - {"off", None}) or self.plan is not None

    def for_model(self, name: str) -> Self:
        """The settings of one of the config file's models."""
        model = self.file.models[name]
        if model.fusion:
            return self.model_copy(update={"fusion_address": model.fusion})
        if (variable := model.upstream_key_env) and not os.environ.get(variable):
            raise SluicegateError(f"The model {name} needs its upstream's key in {variable}.")
        own = {field: value for field, value in model if field in type(self).model_fields}
        own["strategy"] = model.strategy or ("exchange" if model.upstream else "probe-cascade")
        own["upstream_key"] = SecretStr(os.environ[variable]) if variable else None
        return self.model_copy(update={**own, "models": (name,)})

    def addresses(self, service: Service) -> tuple[str, ...]:
        """Where `service` is called. By default that is a socket that only this user can open."""
        named: tuple[str, ...] = getattr(self, f"{service}_address")
        return named or (self.socket(service),)

    def socket(self, service: Service) -> str:
        return f"unix:{self.state_dir.resolve() / 'sockets' / service}"

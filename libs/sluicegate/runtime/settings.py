"""Every setting, from the environment as SLUICEGATE_<NAME>. A command's flags take precedence."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from pydantic_settings import NoDecode

from sluicegate.chat import fold
from sluicegate.choices import Activations, Mode, Service, Strategy, default_state_dir
from sluicegate.runtime.kafka.settings import KafkaSettings


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Port = Annotated[int, Field(ge=0, le=65535)]
Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]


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

    @model_validator(mode="after")
    def _lane_can_run(self) -> Self:
        if self.lane and not self.kafka:
            raise ValueError("the event lane needs a broker: give --kafka")
        if self.lane and (self.mode == "off" or self.activations == "full"):
            raise ValueError(
                "the event lane needs projected activations, and a mode other than off"
            )
        return self

    @property
    def may_judge(self) -> bool:
        """Under a plan the mode can change at any time."""
        return self.mode != "off" or self.plan is not None

    def addresses(self, service: Service) -> tuple[str, ...]:
        """Where `service` is called. By default that is a socket that only this user can open."""
        named: tuple[str, ...] = getattr(self, f"{service}_address")
        return named or (self.socket(service),)

    def socket(self, service: Service) -> str:
        return f"unix:{self.state_dir.resolve() / 'sockets' / service}"

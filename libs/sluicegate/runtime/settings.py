"""Every setting, from the environment as SLUICEGATE_<NAME>. A command's flags take precedence."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from sluicegate.choices import Mode, Strategy, default_state_dir


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SLUICEGATE_", frozen=True)

    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    bundle: str = "starter"
    strategy: Strategy = "probe-cascade"
    mode: Mode = "enforce"
    state_dir: Path = Field(default_factory=default_state_dir)
    retained_decisions: PositiveInt = 1_000_000

    generator: str | None = None
    classifier: str | None = None
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    threads: PositiveInt | None = None
    generation_cache_gb: PositiveFloat | None = None
    review_cache_gb: PositiveFloat | None = None

    max_streams: PositiveInt = 256
    max_body_bytes: PositiveInt = 4 * 2**20
    stage_timeout: PositiveFloat = 120
    stall_timeout: PositiveFloat = 30
    client_timeout: PositiveFloat = 60
    drain_timeout: PositiveInt = 30

"""How to reach the broker. Subscribers use these settings without the rest."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AnyHttpUrl, BeforeValidator, Field, FilePath, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from sluicegate.chat import fold

Sasl = Literal["scram-sha-256", "scram-sha-512", "oauthbearer"]


class KafkaSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SLUICEGATE_", env_ignore_empty=True, frozen=True)

    kafka: str | None = None
    topic_prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")] = "sluicegate"
    event_format: Literal["protobuf", "json"] = "protobuf"
    kafka_tls: bool | None = None
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    kafka_key_file: FilePath | None = None
    kafka_sasl: Annotated[Sasl | None, BeforeValidator(fold)] = None
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_token_file: Path | None = None
    kafka_token_url: AnyHttpUrl | None = None
    kafka_token_scope: str | None = None
    kafka_session_timeout: Annotated[float, Field(ge=1)] = 15

    @model_validator(mode="after")
    def _has_credentials(self) -> Self:
        oauth, user = self.kafka_sasl == "oauthbearer", self.kafka_username and self.kafka_password
        if oauth and not (self.kafka_token_file or (self.kafka_token_url and user)):
            raise ValueError(
                "OAUTHBEARER needs SLUICEGATE_KAFKA_TOKEN_FILE, or SLUICEGATE_KAFKA_TOKEN_URL "
                "with a username and password"
            )
        if self.kafka_sasl and not oauth and not user:
            raise ValueError("SCRAM needs SLUICEGATE_KAFKA_USERNAME and SLUICEGATE_KAFKA_PASSWORD")
        if user and not self.kafka_sasl:
            raise ValueError("a Kafka username needs a mechanism: set SLUICEGATE_KAFKA_SASL")
        return self

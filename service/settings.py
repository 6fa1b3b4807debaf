"""Server settings. Each is also an environment variable, such as BPSERVE_PORT."""

import contextlib
import dataclasses
import ipaddress
import math
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from bpserve.models.limits import Limits
from bpserve.models.pretrained.files import DEFAULT_ENCODER

if TYPE_CHECKING:
    from bpserve.models.fields.sentences import SentenceEncoder

MIB = 1 << 20


def usable_cpus() -> int:
    """The CPUs that this process may run on, capped by its container's quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # no cgroup, or a quota of "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cpus = min(cpus, math.ceil(quota / period))
    return cpus


def _platform_port() -> int:
    port = os.environ.get("PORT", "")
    return int(port) if port.isdecimal() else 8000


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="BPSERVE_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = Field(default_factory=_platform_port)
    workers: PositiveInt = Field(default_factory=lambda: min(usable_cpus(), 8))
    trainers: NonNegativeInt = Field(default_factory=lambda: min(max(usable_cpus() // 2, 1), 4))
    spare_trainer: bool = True
    data_dir: Path = Path("bpserve-data")
    database_url: SecretStr | None = None
    text_encoder: str = DEFAULT_ENCODER

    path_prefix: Annotated[str, Field(pattern=r"^(/[A-Za-z0-9._~-]+)*$")] = ""
    allowed_hosts: str = ""
    keep_alive_seconds: NonNegativeInt = 75  # so that a load balancer closes first
    stall_seconds: PositiveFloat = 30
    drain_seconds: NonNegativeFloat = 2

    api_key: SecretStr | None = None
    predict_key: SecretStr | None = None
    allow_anonymous: bool = False
    log_every_request: bool = False

    max_train_bytes: PositiveInt = 256 * MIB
    max_body_bytes: PositiveInt = 64 * MIB
    max_fields: PositiveInt = Limits.fields
    max_vector_length: PositiveInt = Limits.vector_length
    max_classes: PositiveInt = Limits.classes
    max_nesting: PositiveInt = Limits.nesting
    max_weights: PositiveInt = Limits.weights
    max_cells: PositiveInt = Limits.cells
    max_scored_cells: PositiveInt = 32_000_000
    max_records: PositiveInt = 2_000_000
    max_answers: PositiveInt = Limits.answers
    max_reply_bytes: PositiveInt = Limits.reply_bytes
    max_job_seconds: PositiveFloat = 3600
    max_queued_jobs: PositiveInt = 100
    max_job_tries: PositiveInt = 4
    job_lease_seconds: PositiveFloat = 25
    job_retention_seconds: PositiveFloat = 7 * 86_400
    max_remembered_bytes: PositiveInt = 2048 * MIB
    remember_buffer_bytes: PositiveInt = 128 * MIB
    cache_bytes: PositiveInt = 512 * MIB

    @field_validator("port", mode="before")
    @classmethod
    def _without_service_link(cls, port: object) -> object:
        """Kubernetes sets BPSERVE_PORT=tcp://... beside any Service named bpserve."""
        return _platform_port() if str(port).startswith("tcp://") else port

    @field_validator("path_prefix", mode="before")
    @classmethod
    def _with_one_slash(cls, prefix: object) -> str:
        return f"/{str(prefix).strip('/')}".rstrip("/")

    @model_validator(mode="before")
    @classmethod
    def _no_spare_beyond_a_given_count(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"spare_trainer": "trainers" not in given} | given

    @cached_property
    def training_limits(self) -> Limits:
        names = Limits.__annotations__.keys() - {"records", "unpacked_bytes", "cells_setting"}
        limits = {name: getattr(self, f"max_{name}") for name in names}
        return Limits(**limits, unpacked_bytes=self.max_train_bytes)

    @cached_property
    def limits(self) -> Limits:
        """For scoring, which any caller may ask for, and which runs beside other requests."""
        cells, setting = min((self.max_cells, "cells"), (self.max_scored_cells, "scored_cells"))
        return dataclasses.replace(
            self.training_limits,
            records=self.max_records,
            cells=cells,
            cells_setting=setting,
            unpacked_bytes=self.max_body_bytes,
        )

    @cached_property
    def public_hosts(self) -> frozenset[str]:
        return frozenset(self.allowed_hosts.lower().replace(",", " ").split())

    @cached_property
    def has_keys(self) -> bool:
        return self.api_key is not None or self.predict_key is not None

    def sentence_encoder(self) -> "SentenceEncoder":
        # Imported late: NumPy reads its number of threads when it loads.
        from bpserve.models.pretrained.encoder import load_sentence_encoder

        return load_sentence_encoder(self.text_encoder, self.data_dir.resolve() / "huggingface")

    def folder(self, name: str = "") -> Path:
        """A folder in the data folder. Records pass through, so only its owner may look."""
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.data_dir / name).mkdir(mode=0o700, exist_ok=True)
        return (self.data_dir / name).resolve()

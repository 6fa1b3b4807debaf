"""Server settings. Each is also an environment variable, such as BPSERVE_PORT."""

import contextlib
import dataclasses
import ipaddress
import math
import os
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from bpserve.models.limits import Limits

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
    data_dir: Path = Path("bpserve-data")
    database_url: SecretStr | None = None
    text_encoder: str = "Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9"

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
    max_answers: PositiveInt = Limits.answers
    max_job_seconds: PositiveFloat = 3600
    max_queued_jobs: PositiveInt = 100
    max_job_tries: PositiveInt = 4
    job_lease_seconds: PositiveFloat = 25
    job_retention_seconds: PositiveFloat = 7 * 86_400
    cache_bytes: PositiveInt = 512 * MIB

    @field_validator("port", mode="before")
    @classmethod
    def _without_service_link(cls, port: object) -> object:
        """Kubernetes sets BPSERVE_PORT=tcp://... beside any Service named bpserve."""
        return _platform_port() if str(port).startswith("tcp://") else port

    @cached_property
    def limits(self) -> Limits:
        names = Limits.__annotations__.keys() - {"unpacked_bytes"}
        limits = {name: getattr(self, f"max_{name}") for name in names}
        return Limits(**limits, unpacked_bytes=self.max_body_bytes)

    @cached_property
    def training_limits(self) -> Limits:
        return dataclasses.replace(self.limits, unpacked_bytes=self.max_train_bytes)

    @cached_property
    def has_keys(self) -> bool:
        return self.api_key is not None or self.predict_key is not None

    def folder(self, name: str = "") -> Path:
        """A folder in the data folder. Records pass through, so only its owner may look."""
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.data_dir / name).mkdir(mode=0o700, exist_ok=True)
        return (self.data_dir / name).resolve()

"""Starting one of the service's own modules as a process, with the same settings."""

import os
import subprocess
import sys

from pydantic import SecretStr

from bpserve.service.settings import Settings


def spawn(
    module: str, arguments: list[str], settings: Settings, niceness: int
) -> subprocess.Popen[bytes]:
    """With pipes for its input and output. Not a fork, which threads do not survive."""
    environment = dict(os.environ)
    for name, value in settings.model_dump(exclude_none=True).items():
        text = value.get_secret_value() if isinstance(value, SecretStr) else str(value)
        environment[f"BPSERVE_{name.upper()}"] = text
    # -P keeps the working folder off the import path.
    command = [sys.executable, "-P", "-m", module, *arguments]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    )
    os.setpriority(os.PRIO_PROCESS, process.pid, min(os.nice(0) + niceness, 19))
    return process

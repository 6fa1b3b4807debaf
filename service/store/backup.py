"""A whole, consistent copy of a SQLite store, taken while the service writes to it."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path


def back_up(store: Path, copy: Path) -> None:
    """`copy` appears whole or not at all, and only its owner may read it."""
    with (
        tempfile.TemporaryDirectory(dir=copy.parent) as folder,
        closing(sqlite3.connect(f"{store.resolve().as_uri()}?mode=ro", uri=True)) as source,
    ):
        draft = Path(folder, copy.name)
        draft.touch(0o600)
        # One read transaction. The shell's .backup goes in steps, and starts again at each write.
        source.execute("VACUUM INTO ?", [str(draft)])
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(copy)

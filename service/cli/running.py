"""Commands that run the service."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from bpserve.service.settings import Settings

_trainers = click.option(
    "--trainers", type=int, help="Trainer processes.  [default: from the CPUs]"
)
_data_dir = click.option("--data-dir", metavar="DIR", help="[default: ./bpserve-data]")
_database_url = click.option(
    "--database-url", metavar="URL", help="PostgreSQL, in place of SQLite."
)
_EPILOG = "Each option is also an environment variable, such as BPSERVE_DATA_DIR."


@click.command(epilog=_EPILOG)
@click.option("--host", help="[default: 127.0.0.1]")
@click.option("--port", type=int, help="[default: $PORT, or 8000]")
@click.option("--workers", type=int, help="Web workers.  [default: from the CPUs]")
@_trainers
@_data_dir
@_database_url
def serve(**given: Any) -> None:
    """Run the web workers and their trainers."""
    from bpserve.service.server.arbiter import serve
    from bpserve.service.settings import is_loopback

    settings = _settings(given)
    if not (is_loopback(settings.host) or settings.has_keys or settings.allow_anonymous):
        raise click.ClickException(
            f"Anyone who can reach {settings.host} could read and delete your models. "
            "Set BPSERVE_API_KEY, or BPSERVE_ALLOW_ANONYMOUS=true to accept that."
        )
    with _explaining_storage(settings):
        serve(settings)


@click.command(epilog=_EPILOG)
@_trainers
@_data_dir
@_database_url
def worker(**given: Any) -> None:
    """Run trainers only, for a service on another machine."""
    from bpserve.service import logs
    from bpserve.service.jobs.supervisor import Supervisor
    from bpserve.service.store.database import Database

    settings = _settings(given)
    logs.configure()
    with _explaining_storage(settings):
        Database(settings).prepare()
    Supervisor(settings).run()


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@_data_dir
def backup(file: Path, **given: Any) -> None:
    """Copy the SQLite store to FILE, even while the service runs."""
    import sqlite3

    from bpserve.service.store.backup import back_up
    from bpserve.service.store.database import database_url

    url = database_url(_settings(given))
    if url.get_backend_name() != "sqlite":
        raise click.ClickException("The store is in PostgreSQL: back it up with pg_dump.")
    if not (store := Path(url.database or "")).is_file():
        raise click.ClickException(
            f"There is no store at {store}. Name its folder with --data-dir."
        )
    if file.exists() and file.samefile(store):
        raise click.ClickException(f"{file} is the store itself. Name another file.")
    try:
        back_up(store, file)
    except (OSError, sqlite3.Error) as error:
        raise click.ClickException(f"The backup to {file} failed: {error}") from None


def _settings(given: dict[str, Any]) -> "Settings":
    from pydantic import ValidationError

    from bpserve.service.settings import Settings

    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        faults = [
            f"BPSERVE_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors()
        ]
        raise click.ClickException("\n".join(faults)) from None


@contextlib.contextmanager
def _explaining_storage(settings: "Settings") -> Iterator[None]:
    try:
        settings.folder("run")
    except OSError as error:
        raise click.ClickException(f"The data folder cannot be used: {error}") from None
    try:
        yield
    except Exception as error:
        from sqlalchemy.exc import SQLAlchemyError

        from bpserve.service.store.migrating import UnusableDatabaseError

        if isinstance(error, UnusableDatabaseError):
            raise click.ClickException(f"The database cannot be used: {error}") from None
        if isinstance(error, SQLAlchemyError):
            cause = getattr(error, "orig", None) or error
            raise click.ClickException(f"The database cannot be opened: {cause}") from None
        raise


COMMANDS = [serve, worker, backup]

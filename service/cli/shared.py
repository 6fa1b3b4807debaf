"""Options and behaviour that the client's commands have in common."""

import contextlib
import functools
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import click

from bpserve.models.errors import InputError

Command = Callable[..., None]

_HELD_BACK = 3

model_option = click.option("--model", "-m", default="default", show_default=True)
version_option = click.option(
    "--version", default="live", show_default=True, help="A number or an alias."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the server's JSON.")
output_option = click.option(
    "--output",
    "-o",
    default="-",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="[default: stdout]",
)
allow_option = click.option(
    "--allow", multiple=True, metavar="CODE", help="A promotion check to waive."
)
file_argument = click.argument("file", type=click.File("rb"))


def with_client(command: Command) -> Command:
    """Pass the command a client, and turn its errors into messages on stderr."""

    @click.option("--url", help="The service.  [default: BPSERVE_URL, or http://127.0.0.1:8000]")
    @functools.wraps(command)
    def run(url: str | None, **arguments: Any) -> None:
        from bpserve.client import BpserveError, Client

        try:
            with Client(url, retries=2) as client:
                command(client, **arguments)
        except (BpserveError, InputError) as error:
            further = map(error_line, getattr(error, "errors", [])[1:5])
            raise click.ClickException("\n".join([printable(str(error)), *further])) from None
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(130)
        except BrokenPipeError:
            raise  # click ends quietly
        except (OSError, EOFError) as error:
            raise click.ClickException(str(error)) from None

    return run


def with_options(command: Command) -> Command:
    """The options for reading a file, and --set for any other option of the API."""
    for option in (
        click.option(
            "--set",
            "pairs",
            multiple=True,
            metavar="KEY=VALUE",
            help="Any API option, such as params.epochs=20.",
        ),
        click.option("--sheet", help="The worksheet of an xlsx file."),
        click.option(
            "--columns", metavar="A,B,...", help="The column names, if the file has no header."
        ),
        click.option(
            "--decimal", type=click.Choice(["point", "comma"]), help="The file's decimal mark."
        ),
        click.option("--charset", help="The file's encoding, if it is not UTF-8."),
    ):
        command = option(command)
    return command


def api_options(pairs: tuple[str, ...], **flags: Any) -> dict[str, Any]:
    options = {name: value for name, value in flags.items() if value not in (None, ())}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE.", param_hint="--set")
        options[key] = value
    return options


def printable(value: object) -> str:
    """Users' text with nothing in it that a terminal would act on."""
    text = value if isinstance(value, str) else json.dumps(value)
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def error_line(error: dict[str, Any]) -> str:
    place = f"line {error['line']}" if "line" in error else f"record {error['record']}"
    return printable(f"  {place}, {error['field']}: {error['message']}")


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2, ensure_ascii=False))


def finish_with(version: dict[str, Any], as_json: bool) -> None:
    """Show a new version. The exit status tells a nightly job that it was held back."""
    from bpserve.service.cli import reports

    (print_json if as_json else reports.print_version)(version)
    if version.get("held_back"):
        sys.exit(_HELD_BACK)


def print_warnings(warnings: list[dict[str, str]]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {printable(warning['message'])}", err=True)


@contextlib.contextmanager
def writing(path: str) -> Iterator[IO[bytes]]:
    """Stdout, or a file that is only touched once everything has been written."""
    if path == "-":
        yield sys.stdout.buffer
        return
    with tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        with Path(path).open("wb") as file:
            shutil.copyfileobj(draft, file)

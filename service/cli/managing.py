"""Commands about stored models."""

import sys
from typing import IO, TYPE_CHECKING, Any

import click

from bpserve.service.cli import shared

if TYPE_CHECKING:
    from bpserve.client import Client

_name_argument = click.argument("name", required=False)


@click.command()
@_name_argument
@shared.json_option
@shared.with_client
def models(client: "Client", name: str | None, as_json: bool) -> None:
    """List the models, or the versions of the model NAME."""
    from bpserve.service.cli import reports

    if name is None:
        listed = client.models()
        shared.print_json({"models": listed}) if as_json else reports.print_models(listed)
    else:
        (shared.print_json if as_json else reports.print_model)(client.model(name))


@click.command()
@_name_argument
@shared.model_option
@shared.version_option
@click.option("--format", "kind", type=click.Choice(["text", "sql", "json"]), default="text")
@click.option("--dialect", type=click.Choice(["postgresql", "sqlite", "mysql"]), help="Of the SQL.")
@click.option("--derivation", is_flag=True, help="Also the hidden units' clusters and rules.")
@shared.json_option
@shared.with_client
def rules(
    client: "Client",
    name: str | None,
    model: str,
    version: str,
    kind: Any,
    as_json: bool,
    **given: Any,
) -> None:
    """Print the rules of the model NAME."""
    options = {key: value for key, value in given.items() if value}
    found = client.rules(name or model, version, format="json" if as_json else kind, **options)
    click.echo(found, nl=False) if isinstance(found, str) else shared.print_json(found)


@click.command()
@_name_argument
@shared.model_option
@shared.version_option
@click.option(
    "--format",
    "kind",
    type=click.Choice(["bundle", "onnx"]),
    help="[default: from the output's name]",
)
@shared.output_option
@shared.with_client
def export(
    client: "Client", name: str | None, model: str, version: str, kind: str | None, output: str
) -> None:
    """Save a version of the model NAME as a bundle or an ONNX graph."""
    if output == "-" and sys.stdout.isatty():
        raise click.UsageError("The export is binary: name a file with --output, or pipe it.")
    kind = kind or ("onnx" if output.lower().endswith(".onnx") else "bundle")
    with shared.writing(output) as out:
        out.write(client.export(name or model, version, format=kind))


@click.command("import")
@shared.file_argument
@shared.model_option
@shared.allow_option
@shared.json_option
@shared.with_client
def import_bundle(
    client: "Client", file: IO[bytes], model: str, allow: tuple[str, ...], as_json: bool
) -> None:
    """Store the bundle FILE as a new version."""
    shared.finish_with(client.import_bundle(file.read(), model, allow=allow), as_json)


@click.command()
@click.argument("name")
@click.argument("version")
@click.option("--alias", default="live", show_default=True)
@shared.json_option
@shared.with_client
def promote(client: "Client", name: str, version: str, alias: str, as_json: bool) -> None:
    """Point an alias of the model NAME at VERSION."""
    _print_alias(client.set_alias(name, alias, version), as_json)


@click.command()
@click.argument("name")
@shared.json_option
@shared.with_client
def rollback(client: "Client", name: str, as_json: bool) -> None:
    """Point `live` back at the version that it pointed to before."""
    _print_alias(client.rollback(name), as_json)


def _print_alias(alias: dict[str, Any], as_json: bool) -> None:
    if as_json:
        shared.print_json(alias)
    else:
        click.echo(f"{alias['model']}: {alias['alias']} is now version {alias['version']}.")


COMMANDS = [models, rules, export, import_bundle, promote, rollback]

"""Commands about what a model remembers."""

import json
from itertools import islice
from typing import IO, TYPE_CHECKING, Any

import click

from bpserve.service.cli import shared

if TYPE_CHECKING:
    from bpserve.client import Client


@click.command()
@shared.file_argument
@shared.model_option
@shared.with_options
@shared.json_option
@shared.with_client
def outcomes(client: "Client", file: IO[bytes], as_json: bool, **given: Any) -> None:
    """Report true classes from FILE (- for stdin), which has the columns id and label."""
    receipt = client.outcomes(file, **shared.api_options(**given))
    if as_json:
        shared.print_json(receipt)
    else:
        click.echo(f"Stored {receipt['stored']:,} outcome(s).")
        shared.print_warnings(receipt["warnings"])
    if receipt["errors"]:
        raise click.ClickException("\n".join(map(shared.error_line, receipt["errors"][:5])))


@click.command()
@click.argument("name")
@click.option("--by", type=click.Choice(["day", "week", "month"]), default="day")
@shared.json_option
@shared.with_client
def performance(client: "Client", name: str, by: str, as_json: bool) -> None:
    """Show the real accuracy and drift of the model NAME."""
    from bpserve.service.cli import reports

    (shared.print_json if as_json else reports.print_performance)(client.performance(name, by))


@click.command()
@click.argument("name")
@click.argument("record_id", metavar="[ID]", required=False)
@click.option("--unsure", is_flag=True, help="Those with no outcome, the least sure first.")
@click.option("--labelled", is_flag=True, help="Those with an outcome, the latest first.")
@click.option("--limit", default=100, show_default=True, type=click.IntRange(0))
@click.option("--explain", is_flag=True, help="Explain the record's answer.")
@shared.with_client
def records(
    client: "Client", name: str, record_id: str | None, limit: int, explain: bool, **orders: bool
) -> None:
    """Print the records that the model NAME remembers as JSON Lines, or the one with this ID."""
    order, *others = [order for order, is_asked in orders.items() if is_asked] or ["newest"]
    if others:
        raise click.UsageError("Give either --unsure or --labelled.")
    if record_id is not None:
        shared.print_json(client.record(name, record_id, explain=explain))
        return
    for record in islice(client.records(name, order), limit):
        click.echo(json.dumps(record))


@click.command()
@click.argument("name")
@click.argument("version")
@click.option("--against", default="live", show_default=True, help="A number or an alias.")
@click.option("--limit", type=int, help="How many predictions to replay.  [default: 5000]")
@shared.json_option
@shared.with_client
def compare(client: "Client", name: str, as_json: bool, **given: Any) -> None:
    """Replay the latest predictions of the model NAME through VERSION and another."""
    from bpserve.service.cli import reports

    (shared.print_json if as_json else reports.print_replay)(client.compare(name, **given))


@click.command()
@click.argument("name")
@click.argument("pairs", metavar="OLD=NEW...", nargs=-1, required=True)
@shared.json_option
@shared.with_client
def classes(client: "Client", name: str, pairs: tuple[str, ...], as_json: bool) -> None:
    """Rename or merge classes in what the model NAME remembers."""
    if unclear := [pair for pair in pairs if pair.count("=") != 1]:
        raise click.BadParameter(f"{unclear[0]!r} is not OLD=NEW, with one equals sign.")
    reply = client.rename_classes(name, dict(pair.split("=") for pair in pairs))
    if as_json:
        shared.print_json(reply)
    else:
        click.echo(f"The classes are now {', '.join(map(shared.printable, reply['classes']))}.")
        click.echo(f"For answers to change, run: bpserve train --model {name} --add")


@click.command()
@click.argument("name")
@click.argument("record_ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Everything that the model remembers.")
@shared.with_client
def erase(client: "Client", name: str, record_ids: tuple[str, ...], everything: bool) -> None:
    """Erase records that the model NAME remembers."""
    from bpserve.client import StatusError

    if everything == bool(record_ids):
        raise click.UsageError("Give either the records' ids or --all.")
    if everything:
        client.erase_records(name)
    unknown = []
    for record_id in record_ids:
        try:
            client.erase_record(name, record_id)
        except StatusError as error:
            if error.code != "record_not_found":
                raise
            unknown.append(shared.printable(record_id))
    if unknown:
        erased = len(record_ids) - len(unknown)
        raise click.ClickException(f"Erased {erased} id(s). No record had: {', '.join(unknown)}")


COMMANDS = [outcomes, performance, records, compare, classes, erase]

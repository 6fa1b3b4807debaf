"""Commands that send a file: train, predict and evaluate."""

from typing import IO, TYPE_CHECKING, Any

import click

import bpserve
from bpserve.service.cli import shared

if TYPE_CHECKING:
    from bpserve.client import Client


@click.command()
@click.argument("file", type=click.File("rb"), required=False)
@click.option("--target", "-t", help="The column that holds the class.  [default: label]")
@click.option("--model", "-m", help="[default: default]")
@click.option(
    "--recipe", type=click.Choice(["fast", "auto", "best", "classic"]), help="[default: auto]"
)
@click.option("--prune", is_flag=True, default=None, help="Store a much smaller network.")
@click.option("--rules", is_flag=True, default=None, help="Prune, then derive IF-THEN rules.")
@click.option(
    "--promote/--no-promote", default=None, help="[default: unless it would hurt callers]"
)
@shared.allow_option
@click.option("--target-accuracy", type=float, help="Mark the answers that are this often right.")
@click.option("--remember", is_flag=True, default=None, help="Keep records, predictions, outcomes.")
@click.option("--add", is_flag=True, default=None, help="Also train on what the model remembers.")
@click.option("--seed", type=int)
@shared.with_options
@shared.json_option
@shared.with_client
def train(client: "Client", file: IO[bytes] | None, as_json: bool, **given: Any) -> None:
    """Train a model on FILE (- for stdin). Ctrl-C cancels the job.

    Exits with 3 if the version was held back from going live.
    """
    from bpserve.service.cli import reports

    if file is None and not given["add"]:
        raise click.UsageError("Name a FILE, or train on what the model remembers with --add.")
    with reports.progress_bar() as on_progress:
        version = client.train(file or (), on_progress=on_progress, **shared.api_options(**given))
    shared.finish_with(version, as_json)


@click.command()
@shared.file_argument
@click.option("--model", "-m", help="[default: default]")
@click.option("--version", help="A number or an alias.  [default: live]")
@click.option(
    "--bundle",
    type=click.Path(exists=True, dir_okay=False),
    help="Use this exported model, and no server.",
)
@click.option("--keep", metavar="A,B,...", help="Input columns to repeat in the output.")
@click.option("--explain", is_flag=True, default=None, help="Add each field's contribution.")
@click.option("--activations", is_flag=True, default=None, help="Add the hidden units' values.")
@click.option("--top-k", type=int, help="Only this many classes' probabilities.")
@click.option("--using", type=click.Choice(["network", "rules"]))
@click.option(
    "--on-error", type=click.Choice(["request", "record"]), help="record: score the rest."
)
@click.option(
    "--no-remember", "remember", flag_value="false", default=None, help="Do not keep these records."
)
@shared.with_options
@shared.output_option
@shared.json_option
@shared.with_client
def predict(
    client: "Client", file: IO[bytes], bundle: str | None, output: str, as_json: bool, **given: Any
) -> None:
    """Classify the records in FILE (- for stdin), and write CSV."""
    options = shared.api_options(**given)
    if bundle is not None and options.keys() & {"model", "version", "remember"}:
        raise click.UsageError("With --bundle there is no server, so no model or version to name.")
    scorer = client if bundle is None else bpserve.load(bundle)
    with shared.writing(output) as out:
        if not as_json:
            shared.print_warnings(scorer.predict_csv(file, out, **options))
            return
        from msgspec.json import encode

        # One JSON document, written a batch at a time.
        opening = b'{"predictions":['
        warnings: dict[str, Any] = {}
        replies = (
            client.predict_batches(file, **options)
            if bundle is None
            else [scorer.predict(file, **options)]
        )
        for reply in replies:
            if predictions := reply.pop("predictions"):
                out.write(opening + encode(predictions)[1:-1])
                opening = b","
            warnings |= {warning["message"]: warning for warning in reply["warnings"]}
        rest = encode({**reply, "warnings": list(warnings.values())})
        out.write(opening.rstrip(b",") + b"]," + rest[1:] + b"\n")


@click.command()
@shared.file_argument
@shared.model_option
@shared.version_option
@shared.with_options
@shared.json_option
@shared.with_client
def evaluate(client: "Client", file: IO[bytes], as_json: bool, **given: Any) -> None:
    """Measure a version's accuracy and drift on FILE (- for stdin)."""
    from bpserve.service.cli import reports

    evaluation = client.evaluate(file, **shared.api_options(**given))
    (shared.print_json if as_json else reports.print_evaluation)(evaluation)


COMMANDS = [train, predict, evaluate]

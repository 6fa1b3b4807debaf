"""The `bpserve` command. Heavy imports wait until a command needs them, so that --help is quick."""

import click

from bpserve.service.cli import managing, modelling, remembering, running


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="bpserve")
def main() -> None:
    """Train neural classifiers on your records, serve them, and read them as rules."""


for _module in (running, modelling, managing, remembering):
    for _command in _module.COMMANDS:
        main.add_command(_command)

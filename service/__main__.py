"""`python -m bpserve.service`, the same as `bpserve`."""

from bpserve.service.cli import main

main(prog_name="bpserve")

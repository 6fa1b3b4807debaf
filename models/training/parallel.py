"""Advancing members side by side: in turn, or in forked processes where that pays.

Threads gain nothing here, since a step is many short NumPy calls that queue for the interpreter
lock. A fork shares the rows without copying them, and gives the very same weights.
"""

import contextlib
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

from bpserve.models.errors import InputError
from bpserve.models.network.network import Network
from bpserve.models.training.member import Member

Advance = Callable[[float, Callable[[], None]], list[Network]]
"""Trains every member up to a share of its steps, and gives their networks."""

_FORK_WORTHY = 3e9  # multiplications in a member's whole run: about a second
_PROGRESS_SECONDS = 0.1
_STATE = ("steps", "stopped_because", "loss", "totals")


@contextlib.contextmanager
def in_parallel(members: Sequence[Member], cores: int) -> Iterator[Advance]:
    first = members[0]
    work = first.total_steps * first.batch_size * first.backprop.weights.size
    # Sparse weights are too large to send back at each check, and macOS's BLAS cannot fork.
    may_fork = work >= _FORK_WORTHY and first.backprop.sparse is None and sys.platform == "linux"
    count = min(cores, len(members)) if may_fork else 1
    teams = [members[at::count] for at in range(count)]
    with contextlib.ExitStack() as stack:
        pipes = [stack.enter_context(_forked(team)) for team in teams[1:]]

        def advance(share: float, on_progress: Callable[[], None]) -> list[Network]:
            for pipe in pipes:
                pipe.send(share)
            networks: list[Any] = [None] * len(members)
            networks[::count] = _advance(teams[0], share, on_progress)
            for at, pipe in enumerate(pipes, 1):
                networks[at::count] = _collect(pipe, teams[at], on_progress)
            return networks

        yield advance


def _advance(
    team: Sequence[Member], share: float, on_progress: Callable[[], None]
) -> list[Network]:
    for member in team:
        member.advance(share, on_progress)
    return [member.network() for member in team]


def _collect(
    pipe: Connection, team: Sequence[Member], on_progress: Callable[[], None]
) -> list[Network]:
    while not pipe.poll(_PROGRESS_SECONDS):
        on_progress()
    try:
        fault, networks, states = pipe.recv()
    except (EOFError, ConnectionError):
        raise MemoryError from None  # the likeliest reason for its death
    if fault is not None:
        raise InputError(*fault)
    for member, state in zip(team, states, strict=True):
        vars(member).update(state)
    return list(networks)


@contextlib.contextmanager
def _forked(team: Sequence[Member]) -> Iterator[Connection]:
    (ours, theirs), parent = Pipe(), os.getpid()
    # The child runs only NumPy, so it needs no lock that another thread may hold.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        ours.close()
        _serve(team, theirs, parent)
    theirs.close()
    try:
        with ours:
            yield ours
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _serve(team: Sequence[Member], pipe: Connection, parent: int) -> NoReturn:
    def end_if_orphaned() -> None:
        if os.getppid() != parent:
            os._exit(0)

    try:
        while True:
            networks = _advance(team, pipe.recv(), end_if_orphaned)
            states = [{name: getattr(member, name) for name in _STATE} for member in team]
            pipe.send((None, networks, states))
    except InputError as error:
        pipe.send(((error.code, error.message), None, None))
    finally:
        os._exit(0)

"""Keeping slow work off the web worker's event loop.

Short predictions run on the loop itself, which saves two thread switches. One that turns out to
need the database or much arithmetic is abandoned, before it has any effect, and run on a thread.
"""

import threading

_loop_thread: int | None = None


class WouldBlock(BaseException):
    """Not an Exception, so that it passes Flask's error handlers."""


def claim_this_thread() -> None:
    global _loop_thread
    _loop_thread = threading.get_ident()


def leave_the_loop() -> None:
    """Call this before work that waits or takes more than a few milliseconds."""
    if threading.get_ident() == _loop_thread:
        raise WouldBlock

"""What the client raises."""

import re
from typing import Any


class BpserveError(Exception):
    """The base of the errors below."""


class TransportError(BpserveError):
    """The server could not be reached, or did not answer in time."""


class StatusError(BpserveError):
    """The server refused the request, or the job failed. The message is the server's own."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.problem = problem
        self.status: int = problem["status"]
        self.code: str = problem["code"]
        self.errors: list[dict[str, Any]] = problem.get("errors", [])

    def shifted(self, records: int, lines: int) -> "StatusError":
        """The same error, for a batch that came after this many records and lines."""
        offsets = {"record": records, "line": lines}
        errors = [
            {**error, **{key: error[key] + offsets[key] for key in offsets if key in error}}
            for error in self.errors
        ]
        detail = re.sub(
            r"^(Record|Line) (\d+)",
            lambda place: f"{place[1]} {int(place[2]) + offsets[place[1].lower()]}",
            self.problem["detail"],
        )
        return StatusError({**self.problem, "detail": detail, "errors": errors})

"""The console. Importing a module of pages adds its routes to the blueprint."""

from flask import Response

from bpserve.service.console import labelling, models, sessions, training, versions  # noqa: F401
from bpserve.service.console.common import blueprint, page
from bpserve.service.problems import Problem

__all__ = ["blueprint", "error_page"]


def error_page(problem: Problem) -> Response:
    if problem["code"] == "unauthorized":
        return sessions.sign_in_page()
    return page("error.html", problem["status"], problem=problem)

"""Path segments. One that could name nothing is a 404 before it reaches the database."""

from typing import Any
from urllib.parse import quote

from werkzeug.routing import BaseConverter, ValidationError

from bpserve.service.options import checked_name, checked_reference


class NameConverter(BaseConverter):
    check: Any = staticmethod(checked_name)

    def to_python(self, value: str) -> Any:
        try:
            return self.check(value)
        except ValueError:
            raise ValidationError from None

    def to_url(self, value: Any) -> str:
        return quote(str(value))


class ReferenceConverter(NameConverter):
    check = staticmethod(checked_reference)

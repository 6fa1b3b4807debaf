"""HTTP with kept connections, timeouts and safe retries."""

import time
from collections.abc import Mapping
from typing import Any

import requests

from bpserve.client.errors import StatusError, TransportError
from bpserve.client.payloads import Payload

_PASSING = frozenset({429, 502, 503, 504})
_CONNECT_SECONDS = 5


class Transport:
    def __init__(self, url: str, key: str | None, timeout: float, retries: int) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._timeout, self._retries = timeout, retries
        self._session = requests.Session()
        if key:
            self._session.auth = _Bearer(key)

    def close(self) -> None:
        self._session.close()

    def request(
        self,
        method: str,
        path: str,
        payload: Payload | None = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = True,
    ) -> requests.Response:
        """A request that is not `repeatable` is sent again only if the server turned it away."""
        params = {**(params or {}), **(payload.params if payload else {})}
        headers = {**(headers or {}), **({"Content-Type": payload.media_type} if payload else {})}
        attempt = 0
        while True:
            is_last, pause = attempt >= self._retries, 0.25 * 2**attempt
            try:
                response = self._session.request(
                    method,
                    self.url + path,
                    params=params,
                    data=None if payload is None else payload.rewound(),
                    headers=headers,
                    timeout=(_CONNECT_SECONDS, self._timeout),
                )
            except requests.RequestException as error:
                if is_last or not repeatable:
                    what = (
                        "gave no answer in time"
                        if isinstance(error, requests.Timeout)
                        else "cannot be reached"
                    )
                    raise TransportError(f"The server at {self.url} {what}.") from error
            else:
                if response.ok:
                    return response
                status = response.status_code
                if is_last or status not in _PASSING or not (repeatable or status == 429):
                    raise StatusError(_problem(response))
                asked = response.headers.get("Retry-After", "")
                pause = min(int(asked), 30) if asked.isdigit() else pause
            time.sleep(pause)
            attempt += 1


class _Bearer(requests.auth.AuthBase):
    """An auth object, because requests lets a .netrc file overwrite a plain header."""

    def __init__(self, key: str) -> None:
        self._key = key

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._key}"
        return request


def _problem(response: requests.Response) -> dict[str, Any]:
    if response.headers.get("Content-Type", "").startswith("application/problem+json"):
        return dict(response.json())
    detail = f"HTTP {response.status_code} {response.reason}: {response.text[:300]}"
    return {"status": response.status_code, "code": "http_error", "detail": detail}

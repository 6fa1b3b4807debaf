"""HTTP with kept connections, timeouts and safe retries."""

from collections.abc import Mapping
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import ReadTimeoutError
from urllib3.util import Retry

from bpserve.client.errors import StatusError, TransportError
from bpserve.client.payloads import Payload

_PASSING = frozenset({429, 502, 503, 504})
_CONNECT_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 30


class Transport:
    def __init__(self, url: str, key: str | None, timeout: float, retries: int) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._timeout = timeout
        retry = Retry(
            total=retries,
            allowed_methods=None,
            status_forcelist=_PASSING,
            backoff_factor=0.25,
            retry_after_max=_LONGEST_PAUSE_SECONDS,
            raise_on_status=False,
        )
        self._once, self._retrying = _session(key, 0), _session(key, retry)

    def close(self) -> None:
        self._once.close()
        self._retrying.close()

    def request(
        self,
        method: str,
        path: str,
        payload: Payload | None = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = True,
    ) -> requests.Response:
        params = {**(params or {}), **(payload.params if payload else {})}
        headers = {**(headers or {}), **({"Content-Type": payload.media_type} if payload else {})}
        try:
            response = (self._retrying if repeatable else self._once).request(
                method,
                self.url + path,
                params=params,
                data=None if payload is None else payload.rewound(),
                headers=headers,
                timeout=(_CONNECT_SECONDS, self._timeout),
                # A write that is redirected may be turned into a read, or sent to another path.
                allow_redirects=method == "GET",
            )
        except requests.RequestException as error:
            last = getattr(error.args[0], "reason", None) if error.args else None
            is_late = isinstance(error, requests.Timeout) or isinstance(last, ReadTimeoutError)
            what = "gave no answer in time" if is_late else "cannot be reached"
            raise TransportError(f"The server at {self.url} {what}.") from error
        if response.status_code >= 300:
            raise StatusError(_problem(response))
        return response


def _session(key: str | None, retry: Retry | int) -> requests.Session:
    session = requests.Session()
    session.auth = _Bearer(key) if key else None
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    return session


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
    if response.is_redirect:
        detail = (
            f"The request was redirected to {response.headers['Location']}, and was not carried "
            "out. Give the client the service's own address."
        )
    return {"status": response.status_code, "code": "http_error", "detail": detail}

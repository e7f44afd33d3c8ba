"""HTTP for registries and token services: TLS, redirects, size limits and retries."""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests

from rocm_images.common import retry
from rocm_images.common.errors import InputError, UnavailableError
from rocm_images.registry.reference import is_loopback

MAX_BYTES = 32 * 1024 * 1024

_CONNECT_SECONDS = 4
_FIRST_READ_SECONDS = 8
_READ_SECONDS = 60
_DOWN_SECONDS = 10
_CHUNK_BYTES = 256 * 1024
_MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)


@dataclass(frozen=True)
class Stream:
    """A body that is too large to hold. Each attempt to send it opens it anew."""

    size: int
    open: Callable[[], Iterable[bytes]]

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.open())


@dataclass(frozen=True)
class HttpRequest:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | Stream | None = field(default=None, repr=False)
    authorization: str | None = field(default=None, repr=False)
    streamed: bool = False
    """Whether the content that it asks for is to come as the reply's `chunks`."""


@dataclass(frozen=True)
class Reply:
    url: str = field(repr=False)
    status: int
    headers: Mapping[str, str]
    body: bytes = field(repr=False)
    chunks: Iterable[bytes] = field(default=(), repr=False)

    def json(self) -> dict[str, Any]:
        """The body as a JSON object. Empty if it is anything else."""
        try:
            parsed = json.loads(self.body)
        except (ValueError, RecursionError):
            return {}
        if not isinstance(parsed, dict):
            return {}
        return parsed


def origin(url: str) -> str:
    """The scheme and host of a URL, without credentials or the default port."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower()
    default_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{host.removesuffix(default_port)}"


def with_query(url: str, query: str) -> str:
    """Adds to whatever query the URL has."""
    if "?" in url:
        return f"{url}&{query}"
    return f"{url}?{query}"


def shown(url: str) -> str:
    """A URL for messages: without the query, which can hold a signature."""
    return origin(url) + urlsplit(url).path


def _innermost(error: BaseException) -> BaseException:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error


def _cause(error: BaseException) -> str:
    """The innermost reason. The outer ones quote the whole URL."""
    error = _innermost(error)
    return re.sub(r"\?\S+", "", getattr(error, "strerror", None) or str(error))[:200]


class Http:
    """Serves one registry. Plain HTTP is only ever used from loopback to loopback."""

    def __init__(self, host: str, ca_bundle: Path | None) -> None:
        self._local = is_loopback(host)
        self._verify = str(ca_bundle) if ca_bundle else True
        self._session = requests.Session()
        self._session.headers["User-Agent"] = "vllm-rocm-images"
        # A proxy cannot reach this machine's loopback.
        self._session.trust_env = not self._local
        self._way_to = cache(self._find_way)
        self._answered = False
        self._down: tuple[float, UnavailableError] | None = None

    def _find_way(self, server: str) -> Mapping[str, Any]:
        """The proxies and certificates that the environment sets for a server."""
        return self._session.merge_environment_settings(server, {}, True, self._verify, None)

    def send(self, request: HttpRequest) -> Reply:
        """Sends a request, with redirects and retries. The caller judges the status."""
        # Otherwise each of many images would wait out the same outage.
        if self._down and time.monotonic() < self._down[0]:
            raise self._down[1]
        try:
            return retry.with_retries(lambda: self._follow(request))
        except retry.TransientError as fault:
            problem = f"the registry is unavailable: {request.method} {shown(request.url)}: {fault}"
            hint = "Check its address and that it is up, then run the same command again."
            if fault.retry_after:
                hint += f" It asks for a pause of {fault.retry_after:.0f} s."
            error = UnavailableError(problem, hint)
            if fault.unreached:
                self._down = time.monotonic() + _DOWN_SECONDS, error
            raise error from None

    def _follow(self, request: HttpRequest) -> Reply:
        url = request.url
        for _ in range(_MAX_REDIRECTS + 1):
            reply = self._exchange(request, url)
            if reply.status in retry.TRANSIENT_STATUSES:
                pause = retry.retry_after_seconds(reply.headers.get("Retry-After", ""))
                raise retry.TransientError(f"HTTP {reply.status}", pause)
            if reply.status not in _REDIRECTS or "Location" not in reply.headers:
                return reply
            url = urljoin(url, reply.headers["Location"])
            # The body of a request for a token holds a credential.
            if request.method == "POST" and request.body and origin(url) != origin(request.url):
                return reply
        raise UnavailableError(f"{shown(request.url)} redirects in a loop", "Check the registry.")

    def _check_scheme(self, url: str) -> None:
        parts = urlsplit(url)
        local = parts.scheme == "http" and self._local and is_loopback(parts.netloc)
        if parts.scheme != "https" and not local:
            raise UnavailableError(
                f"the registry points to {shown(url)}, which is not HTTPS",
                "Plain HTTP is only for loopback. Check the registry's external address.",
            )

    def _exchange(self, request: HttpRequest, url: str) -> Reply:
        self._check_scheme(url)
        read_seconds = _READ_SECONDS if self._answered else _FIRST_READ_SECONDS

        headers = {**self._session.headers, **request.headers}
        if request.authorization and origin(url) == origin(request.url):
            headers["Authorization"] = request.authorization
        # urllib3 sends a body under the time limit for connecting.
        send_seconds = _READ_SECONDS if isinstance(request.body, Stream) else _CONNECT_SECONDS
        try:
            # A session's own `request` is slower, and its cookies make Harbor refuse writes.
            prepared = requests.PreparedRequest()
            prepared.prepare(request.method, url, headers, data=request.body)
            response = self._session.get_adapter(url).send(
                prepared, timeout=(send_seconds, read_seconds), **self._way_to(origin(url))
            )
            self._answered = True
            if request.streamed and response.status_code == 200:
                return Reply(url, 200, response.headers, b"", _chunks(response))
            with response:
                return Reply(url, response.status_code, response.headers, _read(response))
        except requests.exceptions.SSLError as error:
            if "EOF" in _cause(error):
                raise retry.TransientError(_cause(error), unreached=not self._answered) from None
            raise UnavailableError(
                f"no trusted connection to {origin(url)}: {_cause(error)}",
                "If a private CA signed its certificate, pass that with --ca-bundle.",
            ) from None
        except ValueError:
            # The error's own text would quote the header or URL.
            problem = f"the address or credentials for {origin(url)} are malformed"
            raise InputError(problem, "Check the address, and run 'docker login'.") from None
        except requests.RequestException as error:
            connected = not isinstance(error, requests.ConnectTimeout)
            if self._answered and connected and isinstance(_innermost(error), TimeoutError):
                raise self._gone_silent(request) from None
            raise retry.TransientError(_cause(error), unreached=not self._answered) from None

    def _gone_silent(self, request: HttpRequest) -> UnavailableError:
        """The error for a registry that stopped answering, which is then left alone a while."""
        what = f"{request.method} {shown(request.url)}"
        problem = f"the registry is unavailable: {what}: no answer in {_READ_SECONDS} s"
        error = UnavailableError(problem, "Check that it is up, then run the same command again.")
        self._down = time.monotonic() + _READ_SECONDS, error
        return error


def _chunks(response: requests.Response) -> Iterator[bytes]:
    with response:
        try:
            yield from response.iter_content(_CHUNK_BYTES)
        except requests.RequestException as error:
            raise retry.TransientError(f"{shown(response.url)}: {_cause(error)}") from None


def _read(response: requests.Response) -> bytes:
    body = bytearray()
    for chunk in response.iter_content(_CHUNK_BYTES):
        body += chunk
        if len(body) > MAX_BYTES:
            problem = f"{shown(response.url)} is larger than the limit of {MAX_BYTES >> 20} MiB"
            raise UnavailableError(problem, "Check that the reference names an image.")
    return bytes(body)

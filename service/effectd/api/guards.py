"""Who may ask, from where, and how much they may send. Plain ASGI, as it runs on every request."""

import base64
import hashlib
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from effectd.api.problems import problem_response
from effectd.errors import Code, EffectdError
from effectd.settings import Settings
from effectd.storage.sources import upload_too_large

Headers = dict[bytes, bytes]
REGISTRY_PATHS = ("/v1/models", "/v1/datasets")
CELL_PATHS = ("/v1/rows",)
"""They give a table's own cells, which a read-only key may not fetch."""
PUBLIC_PATHS = ("/", "/docs", "/openapi.json")
LARGEST_JSON_BODY = 1 << 20


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _host_name(header: bytes) -> str:
    try:
        return urlsplit("//" + header.decode("latin-1")).hostname or ""
    except ValueError:
        return ""


def _is_address(host: str) -> bool:
    try:
        return bool(ipaddress.ip_address(host))
    except ValueError:
        return False


def _fingerprint(key: bytes) -> bytes:
    """Equal lengths, so that comparing them tells nothing about a key's length."""
    return hashlib.sha256(key).digest()


def _offered_key(headers: Headers) -> bytes:
    scheme, _, value = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(value).partition(b":")[2]
        except ValueError:
            return b""
    return value.strip() if scheme.lower() == b"bearer" else b""


class Guards:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._full_keys = [_fingerprint(key.encode()) for key in settings.api_keys]
        self._read_keys = [_fingerprint(key.encode()) for key in settings.read_keys]
        self._hosts = {host.lower() for host in settings.allowed_hosts}
        self._public_origin = None
        if settings.public_url:
            public = urlsplit(str(settings.public_url))
            self._hosts.add(public.hostname or "")
            self._public_origin = f"{public.scheme}://{public.netloc}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith("/health/"):
            return await self._app(scope, receive, send)
        headers: Headers = dict(scope["headers"])
        path, is_read = scope["path"], scope["method"] in ("GET", "HEAD")
        try:
            if not self._settings.has_keys:
                self._check_host(headers)
            if not (is_read and (path in PUBLIC_PATHS or path.startswith("/static/"))):
                self._check_site(headers)
                changes_registry = not is_read and path.startswith(REGISTRY_PATHS)
                self._check_key(headers, needs_full_key=changes_registry or path.startswith(CELL_PATHS))
            if not is_read:
                receive = self._limited(headers, receive, is_upload=path in REGISTRY_PATHS)
        except EffectdError as error:
            return await problem_response(error)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _check_host(self, headers: Headers) -> None:
        """Without keys, a foreign name that resolves to this machine must not reach the service."""
        host = _host_name(headers.get(b"host", b""))
        if is_loopback(host) or self._hosts & {host, "*"} or (self._settings.allow_open_network and _is_address(host)):
            return
        raise EffectdError(
            Code.UNKNOWN_HOST,
            f"The service has no keys, so it does not answer as {host[:100]!r}. Use localhost, or set "
            "EFFECTD_API_KEYS or EFFECTD_ALLOWED_HOSTS.",
        )

    def _check_site(self, headers: Headers) -> None:
        site, origin, host = headers.get(b"sec-fetch-site"), headers.get(b"origin"), headers.get(b"host")
        if site in (b"same-origin", b"none") or (site is None and origin is None):
            return
        # Over plain HTTP a browser sends only the origin, and a proxy may have replaced the host.
        is_own = not site and origin and (origin == self._public_origin or origin.partition(b"://")[2] == host)
        allowed = self._settings.cors_origins
        if not is_own and not (origin and (origin.decode("latin-1") in allowed or "*" in allowed)):
            raise EffectdError(
                Code.CROSS_SITE,
                "Requests from other sites' pages are refused. List the origin in EFFECTD_CORS_ORIGINS or, if this is "
                "the service's own page behind a proxy, set EFFECTD_PUBLIC_URL.",
            )

    def _check_key(self, headers: Headers, needs_full_key: bool) -> None:
        if not self._settings.has_keys:
            return
        offered = _fingerprint(_offered_key(headers))
        is_full, is_reader = (
            sum(hmac.compare_digest(offered, key) for key in keys) for keys in (self._full_keys, self._read_keys)
        )
        if not (is_full or is_reader):
            raise EffectdError(
                Code.UNAUTHORIZED, "Send a valid key as `Authorization: Bearer <key>`, or as a Basic password."
            )
        if needs_full_key and not is_full:
            raise EffectdError(
                Code.READ_ONLY_KEY, "This key is read-only. Registering, deleting and fetching rows need a full key."
            )

    def _limited(self, headers: Headers, receive: Receive, is_upload: bool) -> Receive:
        limit = self._settings.max_upload_bytes if is_upload else LARGEST_JSON_BODY
        refusal = (
            upload_too_large(limit) if is_upload else EffectdError(Code.UPLOAD_TOO_LARGE, "The body is over 1 MB.")
        )
        if int(headers.get(b"content-length", b"0")) > limit:
            raise refusal
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise refusal
            return message

        return counting

"""Who may call, and as which groups."""

import hashlib
import hmac
import ipaddress
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from psirag_ops.errors import InputError
from psirag_ops.settings.serve import ServeSettings


def is_loopback(host: str) -> bool:
    """By its spelling alone: whoever owns any other name decides what it resolves to."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    keys: tuple[tuple[bytes, frozenset[str]], ...]
    """Each key's digest and groups."""
    groups: frozenset[str]
    """Those of every caller when there are no keys."""

    @classmethod
    def of(cls, settings: ServeSettings, groups: Iterable[str]) -> "Access":
        access = cls(
            tuple((_digest(entry.key.get_secret_value()), entry.groups) for entry in settings.keys),
            frozenset(groups),
        )
        if access.keys and access.groups:
            raise InputError("--as does not go with API keys; give each key its groups in PSIRAG_SERVE_KEYS")
        if not access.keys and not is_loopback(settings.host):
            raise InputError(
                f"serving on {settings.host!r} without API keys would let anyone read the corpus; "
                "set PSIRAG_SERVE_KEYS (see `psirag docs serving`), or leave out --host"
            )
        return access

    def groups_of(self, request: Request) -> frozenset[str]:
        """Raises 401 or 403 for a caller who may not read at all."""
        if not self.keys:
            _refuse_other_sites(request)
            return self.groups
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        challenge = {"WWW-Authenticate": "Bearer"}
        if scheme.lower() != "bearer":
            raise HTTPException(
                401, "this server needs an API key; send `Authorization: Bearer KEY`", challenge
            )
        # Digests have one length, and every key is compared, so the time says nothing about any of them.
        given = _digest(key.strip())
        matches = [groups for digest, groups in self.keys if hmac.compare_digest(digest, given)]
        if not matches:
            raise HTTPException(401, "this API key is not one of the server's", challenge)
        return matches[0]


def narrowed(held: frozenset[str], asked: Sequence[str] | None) -> frozenset[str]:
    if asked is None:
        return held
    if claimed := sorted(set(asked) - held):
        raise HTTPException(
            403, f"the caller is not in the group {claimed[0][:80]!r}; `groups` can only narrow"
        )
    return frozenset(asked)


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _refuse_other_sites(request: Request) -> None:
    """Loopback keeps other machines out, but not a web page that the user's own browser has open.

    Such a page either calls across sites, or points its own name at 127.0.0.1, which shows in Host.
    """
    host = request.headers.get("host", "")
    name = None
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname
    if not is_loopback(name or ""):
        raise HTTPException(403, "without API keys the Host must be localhost; set PSIRAG_SERVE_KEYS")
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    if origin not in (None, f"http://{host}") or site not in (None, "none", "same-origin"):
        raise HTTPException(403, "requests from other sites are refused")

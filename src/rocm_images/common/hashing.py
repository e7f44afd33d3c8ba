"""Content hashes."""

import hashlib
import json

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def sha256_hex(content: bytes | str) -> str:
    if isinstance(content, str):
        content = content.encode()
    return hashlib.sha256(content).hexdigest()


def fingerprint(value: object) -> str:
    """A hash of JSON-like data that does not depend on the order of keys."""
    return sha256_hex(_CANONICAL.encode(value))

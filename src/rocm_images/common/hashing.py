"""Content hashes."""

import hashlib
import json


def sha256_hex(content: bytes | str) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def fingerprint(value: object) -> str:
    """A hash of JSON-like data that does not depend on the order of keys."""
    return sha256_hex(json.dumps(value, sort_keys=True, separators=(",", ":")))

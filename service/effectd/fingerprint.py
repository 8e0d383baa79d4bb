"""Digests of the installed source, which tell when something derived from it is out of date."""

import hashlib
from pathlib import Path

PACKAGE = Path(__file__).parent


def source_digest(*patterns: str) -> str:
    """A short digest of the package's files that match these glob patterns."""
    paths = sorted(path for pattern in patterns for path in PACKAGE.glob(pattern))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()[:16]

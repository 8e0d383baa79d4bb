"""Rewrites the committed OpenAPI document from a running service."""

import json
import tempfile
from pathlib import Path

from tests.support.processes import Service

COMMITTED = Path(__file__).parents[2] / "openapi/openapi.json"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Service(folder, ready=False) as service:
        COMMITTED.write_text(json.dumps(service.http.get("/openapi.json").json(), indent=2, ensure_ascii=False) + "\n")

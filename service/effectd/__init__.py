"""Effect curves and their heterogeneity for fitted models."""

import os
from typing import TYPE_CHECKING, Any

# onnxruntime reads this on import, and every import of it in this package comes later.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from effectd.client import Client

__all__ = ["Client"]


def __getattr__(name: str) -> Any:
    # Loaded on demand, so that workers do not pay for an HTTP client.
    if name == "Client":
        from effectd.client import Client

        return Client
    raise AttributeError(f"module 'effectd' has no attribute {name!r}")

"""An analysis's JSON result as flat records or as a chart. The API and the client share these."""

from typing import Any

Json = dict[str, Any]

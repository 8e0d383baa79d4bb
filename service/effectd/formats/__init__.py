"""What the analyses' views share: flat records, and charts. The API and the client both use these."""

from typing import Any

Json = dict[str, Any]

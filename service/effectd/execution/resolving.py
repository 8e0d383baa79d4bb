"""Resolves a request's names to ids, and plans its cache units."""

import asyncio
import hashlib
from dataclasses import dataclass
from typing import Any

import msgspec

from effectd.analyses.base import ALGORITHM_VERSION, Analysis, as_part
from effectd.analyses.context import Context
from effectd.caching import ByteCache
from effectd.schemas.requests import AnalysisRequest
from effectd.settings import Limits
from effectd.storage.registry import Registry

CONTEXT_BYTES = 64 << 20
BYTES_PER_COLUMN = 8000
"""For a column and its feature: their records, and the indexes of their names."""
BYTES_PER_LEVEL = 100


def digest(*parts: object) -> str:
    """A key for values that JSON can hold, under the present version of the algorithms."""
    return hashlib.sha256(msgspec.json.encode([ALGORITHM_VERSION, *parts])).hexdigest()[:32]


@dataclass(frozen=True)
class ResolvedRequest:
    analysis: Analysis[Any, Any]
    request: AnalysisRequest
    context: Context
    units: dict[str, Any]
    """By their keys in the cache."""
    head: bytes
    """The answer's fields that need no computing."""
    digest: str
    """Covers the ids, the parameters and the algorithm's version, so it names the answer without computing it."""

    def body(self, parts: list[bytes]) -> bytes:
        """The whole answer as JSON, from each unit's part."""
        return b"{%b,%b}" % (self.head, self.analysis.assemble(parts))


class Resolver:
    def __init__(self, registry: Registry, limits: Limits) -> None:
        self._registry, self._limits = registry, limits
        self._contexts: ByteCache[Context] = ByteCache(CONTEXT_BYTES)

    async def resolve(
        self, analysis: Analysis[Any, Any], request: AnalysisRequest, pinned: tuple[str, str] | None = None
    ) -> ResolvedRequest:
        """Plans a request. `pinned` are the ids that its model and dataset had when its job began."""
        references = pinned or (request.model, request.dataset)
        if self._registry.store.is_remote:
            found = await asyncio.to_thread(self._registry.find_pair, *references)
        else:
            found = self._registry.find_pair(*references)
        (model, model_name), (dataset, dataset_name) = found
        if pinned:
            model_name = model_name if request.model == model.id else request.model
            dataset_name = dataset_name if request.dataset == dataset.id else request.dataset

        if (context := self._contexts.get((model.id, dataset.id))) is None:
            levels = sum(len(feature.levels or ()) for feature in model.manifest.description.features)
            size = BYTES_PER_COLUMN * len(dataset.layout.columns) + BYTES_PER_LEVEL * levels
            context = self._contexts.put((model.id, dataset.id), Context(model, dataset, self._limits), size)

        plan = analysis.plan(context, request)
        head = {
            "model": {"id": model.id, "name": model_name},
            "dataset": {"id": dataset.id, "name": dataset_name},
            "parameters": plan.parameters,
        }
        units = {f"result:{digest(type(unit).__name__, unit)}": unit for unit in plan.units}
        return ResolvedRequest(analysis, request, context, units, as_part(head), digest(analysis.name, head))

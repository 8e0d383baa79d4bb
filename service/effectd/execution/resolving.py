"""Resolves a request's names to ids, and plans its cache units."""

import asyncio
import hashlib
from dataclasses import dataclass
from typing import Any

import msgspec

from effectd.analyses.base import ALGORITHM_VERSION, Analysis, as_part
from effectd.analyses.context import Context
from effectd.caching import ByteCache
from effectd.formats import Json
from effectd.schemas.requests import AnalysisRequest
from effectd.settings import Limits
from effectd.storage.records import DatasetRecord, ModelRecord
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
    ids: dict[str, str]
    """Of the models and datasets, by the parameter that names each."""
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
        self, analysis: Analysis[Any, Any], request: AnalysisRequest, pinned: dict[str, str] | None = None
    ) -> ResolvedRequest:
        """Plans a request. `pinned` are the ids that its models and datasets had when its job began."""
        references = request.references()
        if self._registry.store.is_remote:
            found = await asyncio.to_thread(self._find, pinned or references)
        else:
            found = self._find(pinned or references)
        records = {name: record for name, (record, _) in found.items()}
        head: Json = {"model": None, "dataset": None} | {
            parameter: {"id": record.id, "name": name if references[parameter] == record.id else references[parameter]}
            for parameter, (record, name) in found.items()
        }

        context = self._context(records["model"], records.get("dataset"))
        if len(found.keys() - {"model", "dataset"}):
            for kind in "model", "dataset":
                records.setdefault(f"baseline_{kind}", records[kind])
                head.setdefault(f"baseline_{kind}", head[kind])
            context = context.against(self._context(records["baseline_model"], records["baseline_dataset"]))

        plan = analysis.plan(context, request)
        head |= context.facts() | plan.facts | {"parameters": plan.parameters}
        units = {f"result:{digest(type(unit).__name__, unit)}": unit for unit in plan.units}
        ids = {name: record.id for name, (record, _) in found.items()}
        return ResolvedRequest(analysis, request, ids, context, units, as_part(head), digest(analysis.name, head))

    def _find(self, references: dict[str, str]) -> dict[str, tuple[Any, str | None]]:
        """For each parameter: the record, and a name that points to it now."""
        return {name: self._registry.of(name.removeprefix("baseline_")).find(own) for name, own in references.items()}

    def _context(self, model: ModelRecord, dataset: DatasetRecord | None) -> Context:
        features = model.manifest.description.features
        key = model.id, model.manifest.description.verified, dataset and dataset.id
        if (context := self._contexts.get(key)) is None:
            size = BYTES_PER_COLUMN * len(dataset.layout.columns if dataset else features)
            size += BYTES_PER_LEVEL * sum(len(feature.levels or feature.known_hashes) for feature in features)
            context = self._contexts.put(key, Context(model, dataset, self._limits), size)
        return context

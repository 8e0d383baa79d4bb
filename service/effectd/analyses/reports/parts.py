"""Runs other analyses within one computation, each moving its progress by a share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from effectd.analyses.base import Analysis, Plan, Workers
from effectd.analyses.context import Context
from effectd.formats import Json
from effectd.messages import GroupResult, Measurement, Task
from effectd.stats.sums import PartialSums


@dataclass(frozen=True)
class Part:
    """An analysis with its plan."""

    analysis: Analysis[Any, Any]
    plan: Plan[Any]

    @classmethod
    def of(cls, analysis: Analysis[Any, Any], context: Context, asked: Json, **changes: object) -> Part:
        """Plans an analysis with those of the report's parameters that it takes, and some changes to them."""
        fields = analysis.request_type.model_fields
        own = {name: value for name, value in (asked | changes).items() if name in fields and value is not None}
        return cls(analysis, analysis.plan(context, analysis.request_type(**own | {"format": "json"})))

    async def result(self, context: Context, workers: Workers, share: float) -> Json:
        """What the analysis's own route answers, less the names of the model and the dataset."""
        parts = []
        for unit in self.plan.units:
            workers.excluded.clear()  # Rows that one unit must leave out may serve another.
            parts.append(await self.analysis.compute(context, unit, _Share(workers, share / len(self.plan.units))))
        fields: Json = orjson.loads(b"{%b}" % self.analysis.assemble(parts))
        return {"dataset_rows": context.table_rows, "parameters": self.plan.parameters} | fields


class _Share:
    """Workers whose measurements together move the progress by `share`."""

    def __init__(self, workers: Workers, share: float) -> None:
        self._workers, self._share = workers, share
        self.excluded, self.progress = workers.excluded, 0.0

    async def run[Outcome](self, task: Task[Outcome]) -> Outcome:
        return await self._workers.run(task)

    async def measure[Facts, Sums: PartialSums](
        self, task: Measurement[Facts, Sums], seconds: float, share: float = 1.0
    ) -> list[GroupResult[Facts, Sums]]:
        return await self._workers.measure(task, seconds, share * self._share)

    async def measure_all[Facts, Sums: PartialSums](
        self, tasks: Sequence[Measurement[Facts, Sums]], seconds: float, share: float = 1.0
    ) -> list[list[GroupResult[Facts, Sums]]]:
        return await self._workers.measure_all(tasks, seconds, share * self._share)

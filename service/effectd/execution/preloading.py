"""Prepares idle workers for the latest model and dataset, which are the most likely to be asked for next."""

import asyncio
from contextlib import suppress
from typing import Any

from effectd.analyses.effects.plan import EFFECTS, curve_seconds
from effectd.errors import EffectdError
from effectd.execution.resolving import Resolver
from effectd.execution.scheduler import Scheduler
from effectd.execution.tasks import LoadModel
from effectd.messages import ROWS_FOR_WARNINGS, Task
from effectd.schemas.requests import EffectsRequest
from effectd.storage.stores import STORAGE_FAILURES

LONGEST_TRIAL_SECONDS = 0.1


class Preloader:
    def __init__(self, resolver: Resolver, scheduler: Scheduler) -> None:
        self._resolver, self._scheduler = resolver, scheduler
        self._model = self._dataset = ""

    async def preload(self, model: str = "", dataset: str = "") -> None:
        """Takes the id of a new model or dataset. A failure is left for the first request to report."""
        self._model, self._dataset = model or self._model, dataset or self._dataset
        if self._model:
            await self._on_idle_workers(LoadModel(self._model))
        if self._model and self._dataset:
            with suppress(EffectdError, ValueError, *STORAGE_FAILURES):
                await self._try_curve()

    async def _try_curve(self) -> None:
        """A small curve leaves behind what every curve needs: the checked columns, and the facts for warnings."""
        request = EffectsRequest(model=self._model, dataset=self._dataset, sample_size=ROWS_FOR_WARNINGS)
        resolved = await self._resolver.resolve(EFFECTS, request)
        context, spec = resolved.context, next(iter(resolved.units.values()))
        # The general engine may run anything, so its time on real rows is unknown.
        if context.manifest.engine != "onnxruntime" and curve_seconds(context, spec) < LONGEST_TRIAL_SECONDS:
            await self._on_idle_workers(spec)

    async def _on_idle_workers(self, task: Task[Any]) -> None:
        idle = 0 if self._scheduler.queued_tasks else self._scheduler.pool.capacity
        await asyncio.gather(*(self._scheduler.run(task) for _ in range(idle)), return_exceptions=True)

"""Prepares idle workers for the latest model and dataset, which are the most likely to be asked for next."""

import asyncio
from contextlib import suppress
from typing import Any

from effectd.analyses.effects.plan import EFFECTS, curve_seconds
from effectd.errors import EffectdError
from effectd.execution.resolving import Resolver
from effectd.execution.scheduler import Scheduler
from effectd.execution.tasks import LoadModel
from effectd.messages import Task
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
                await self._try_curves()

    async def _try_curves(self) -> None:
        """A curve leaves behind what every curve on its rows needs. Analyses default to a sample, or to all rows."""
        request = EffectsRequest(model=self._model, dataset=self._dataset)
        specs = set()
        for own in request, request.model_copy(update={"sample_size": "all"}):
            resolved = await self._resolver.resolve(EFFECTS, own)
            context, spec = resolved.context, next(iter(resolved.units.values()))
            # The general engine may run anything, so its time on real rows is unknown.
            if context.manifest.engine != "onnxruntime" and curve_seconds(context, spec) < LONGEST_TRIAL_SECONDS:
                specs.add(spec)
        for spec in specs:
            await self._on_idle_workers(spec)

    async def _on_idle_workers(self, task: Task[Any]) -> None:
        idle = 0 if self._scheduler.queued_tasks else self._scheduler.pool.capacity
        await asyncio.gather(*(self._scheduler.run(task) for _ in range(idle)), return_exceptions=True)

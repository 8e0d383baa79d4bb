"""Plans a PDP for each feature, and ranks them."""

import math

from effectd.analyses.base import Analysis, Plan, as_part, entries_in
from effectd.analyses.context import Context
from effectd.analyses.effects import plan as effects
from effectd.analyses.effects.specs import CurveSpec
from effectd.analyses.summary.views import VIEW
from effectd.schemas.requests import EffectsRequest, SummaryRequest
from effectd.schemas.results import FeatureSummary, SummaryResult


def plan(context: Context, request: SummaryRequest) -> Plan[CurveSpec]:
    curves = effects.plan(context, EffectsRequest(**request.model_dump()))
    return Plan({name: curves.parameters[name] for name in SummaryRequest.model_fields}, curves.units)


def rank(parts: list[bytes]) -> bytes:
    """From the PDPs' parts to the field `features`, most influential first."""
    rows = []
    for entry in entries_in(parts):
        entry["influence"] = math.hypot(entry["importance"], entry["heterogeneity"]["score"])
        rows.append({name: entry[name] for name in ("feature", *FeatureSummary.model_fields)})
    return as_part({"features": sorted(rows, key=lambda row: -row["influence"])})


SUMMARY = Analysis(SummaryRequest, SummaryResult, VIEW, plan, effects.compute, rank)

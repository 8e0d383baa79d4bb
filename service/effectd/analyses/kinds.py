"""The list of analyses. An entry here gets its routes, cache, jobs and errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from effectd.analyses.checks import plan_checks
from effectd.analyses.curves import plan_effects, plan_summary
from effectd.analyses.interactions import plan_interactions
from effectd.analyses.plan import Plan
from effectd.analyses.regions import plan_regions
from effectd.analyses.subject import Subject
from effectd.analyses.surfaces import plan_surfaces
from effectd.schemas import requests, results


@dataclass(frozen=True, eq=False)
class Analysis:
    name: str
    request_type: type[requests.AnalysisRequest]
    result_type: type[results.Result]
    plan: Callable[[Subject, Any], Plan]


ANALYSES = {
    analysis.name: analysis
    for analysis in (
        Analysis("effects", requests.EffectsRequest, results.EffectsResult, plan_effects),
        Analysis("summary", requests.SummaryRequest, results.SummaryResult, plan_summary),
        Analysis("surfaces", requests.SurfacesRequest, results.SurfacesResult, plan_surfaces),
        Analysis("interactions", requests.InteractionsRequest, results.InteractionsResult, plan_interactions),
        Analysis("regions", requests.RegionsRequest, results.RegionsResult, plan_regions),
        Analysis("checks", requests.ChecksRequest, results.ChecksResult, plan_checks),
    )
}

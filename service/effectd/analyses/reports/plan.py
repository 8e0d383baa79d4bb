"""Ranks the features, looks closer at the top ones, and draws the charts, all as one job."""

import asyncio
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import orjson

from effectd.analyses.base import Analysis, Plan, Workers, as_part
from effectd.analyses.comparisons.plan import COMPARISONS
from effectd.analyses.context import Context
from effectd.analyses.effects.plan import EFFECTS
from effectd.analyses.marginals.plan import MARGINALS
from effectd.analyses.monotonicity.plan import MONOTONICITY
from effectd.analyses.regions.plan import REGIONS
from effectd.analyses.reports.figures import figures
from effectd.analyses.reports.findings import findings, uneven_features
from effectd.analyses.reports.parts import Part
from effectd.analyses.reports.views import VIEW
from effectd.analyses.summary.plan import SUMMARY
from effectd.errors import Code, EffectdError
from effectd.formats import Json
from effectd.formats.view import chart_of
from effectd.messages import DrawChart
from effectd.schemas.requests import ReportRequest
from effectd.schemas.results import ReportResult

ICE_LINES = 30
MOST_FIGURES = 400
VERSION = version("effectd")
SHARES = {"summary": 3, "effects": 2, "marginals": 1, "monotonicity": 2, "comparisons": 3, "regions": 2, "figures": 5}
"""Roughly how long each step takes, against the others."""


@dataclass(frozen=True)
class ReportSpec:
    asked: Json
    """The request's parameters, with ids in place of names."""
    has_figures: bool


def plan(context: Context, request: ReportRequest) -> Plan[ReportSpec]:
    asked = request.model_dump(exclude={"format"}) | {"model": context.model.id, "dataset": context.dataset_id}
    if request.baseline_model or request.baseline_dataset:
        asked |= {"baseline_model": context.baseline.model.id, "baseline_dataset": context.baseline.dataset_id}
    # Planned now with any features, so that a wrong or too large request is refused before work starts.
    summary = Part.of(SUMMARY, context, asked).plan.parameters
    _closer_looks(context, asked, summary["feature"][: request.top])
    resolved = {name: summary[name] for name in ("output", "feature", "group_by", "weight", "exposure")}
    facts = {"verified": context.manifest.description.verified, "version": VERSION}
    return Plan(request.model_dump(mode="json") | resolved, [ReportSpec(asked, request.format == "html")], facts)


def _closer_looks(context: Context, asked: Json, top: list[str]) -> list[Part]:
    """The analyses that the request calls for, besides the summary."""
    parts = [Part.of(EFFECTS, context, asked, feature=top, method="ice", ice_lines=ICE_LINES, confidence=None)]
    if asked["target"] or asked["positive"]:
        # Outcomes are compared as they are: a base or a ratio would hide a miss that all rows share.
        parts.append(Part.of(MARGINALS, context, asked, feature=top, scale="response", base=(), bins=None))
    if asked["increasing"] or asked["decreasing"]:
        parts.append(Part.of(MONOTONICITY, context, asked, grid_size=None))
    if asked["baseline_model"] or asked["max_shift"] is not None:
        parts.append(Part.of(COMPARISONS, context, asked))
    return parts


async def compute(context: Context, spec: ReportSpec, workers: Workers) -> bytes:
    asked, left_out = spec.asked, list[str]()
    steps = [part.analysis.name for part in _closer_looks(context, asked, context.features(asked["feature"])[:1])]
    total = sum(SHARES[step] for step in ("summary", "regions", *steps, *["figures"] * spec.has_figures))
    shares = {step: share / total for step, share in SHARES.items()}

    summary = await Part.of(SUMMARY, context, asked).result(context, workers, shares["summary"])
    top = list(dict.fromkeys(row["feature"] for row in summary["features"]))[: asked["top"]]
    parts = {"summary": [summary]}
    for part in _closer_looks(context, asked, top):
        parts[part.analysis.name] = [await part.result(context, workers, shares[part.analysis.name])]

    # Nobody asked for these, so one that cannot be had does not cost the whole report.
    extras: list[tuple[Analysis[Any, Any], str, str]] = [(EFFECTS, name, "ale") for name in top]
    extras += [(REGIONS, name, "pdp") for name in uneven_features(summary) if name in top]
    for analysis, name, method in extras:
        try:
            part = Part.of(analysis, context, asked, feature=name, method=method)
            result = await part.result(context, workers, shares["regions"] / len(extras))
            parts.setdefault(analysis.name, []).append(result)
        except EffectdError as error:
            if error.code.status != Code.INVALID_PARAMETER.status:
                raise
            left_out.append(f"The report has no {'ALE' if method == 'ale' else 'regions'} for {name}. {error.detail}")

    drawn = await _draw(parts, top, workers, shares["figures"]) if spec.has_figures else []
    found = findings(parts, context.manifest.description.classifier)
    return as_part({"findings": found, "top_features": top, "left_out": left_out, "parts": parts, "figures": drawn})


async def _draw(parts: dict[str, list[Json]], top: list[str], workers: Workers, share: float) -> list[Json]:
    """Each panel as SVG, with its place in the document."""
    listed = await asyncio.to_thread(lambda: list(figures(parts, top)))
    if len(listed) > MOST_FIGURES:
        raise EffectdError(
            Code.TOO_LARGE,
            f"A report has a limit of {MOST_FIGURES} charts, not {len(listed):,}. "
            "Lower `top`, ask for fewer outputs or groups, or use `format=xlsx`.",
        )
    drawn = []
    for section, feature, panel in listed:
        svg = await workers.run(DrawChart(orjson.dumps(chart_of([panel])), "svg"))
        drawn.append({"section": section, "feature": feature, "svg": svg.decode()})
        workers.progress += share / len(listed)
    return drawn


REPORTS = Analysis(ReportRequest, ReportResult, VIEW, plan, compute)

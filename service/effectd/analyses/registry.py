"""The list of analyses. An entry here gets its routes, formats, cache, jobs and command."""

from typing import Any

from effectd.analyses.base import Analysis
from effectd.analyses.checks.plan import CHECKS
from effectd.analyses.comparisons.plan import COMPARISONS
from effectd.analyses.effects.plan import EFFECTS
from effectd.analyses.interactions.plan import INTERACTIONS
from effectd.analyses.marginals.plan import MARGINALS
from effectd.analyses.monotonicity.plan import MONOTONICITY
from effectd.analyses.regions.plan import REGIONS
from effectd.analyses.reports.plan import REPORTS
from effectd.analyses.summary.plan import SUMMARY
from effectd.analyses.surfaces.plan import SURFACES
from effectd.analyses.whatif.plan import WHATIF

_ALL: list[Analysis[Any, Any]] = [
    EFFECTS,
    SUMMARY,
    SURFACES,
    INTERACTIONS,
    REGIONS,
    CHECKS,
    COMPARISONS,
    MONOTONICITY,
    MARGINALS,
    WHATIF,
    REPORTS,
]
ANALYSES = {analysis.name: analysis for analysis in _ALL}

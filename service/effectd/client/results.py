"""The API's results, able to become data frames, pictures and workbooks."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import BaseModel

from effectd.analyses.checks import views as checks
from effectd.analyses.comparisons import views as comparisons
from effectd.analyses.effects import views as effects
from effectd.analyses.interactions import views as interactions
from effectd.analyses.marginals import views as marginals
from effectd.analyses.monotonicity import views as monotonicity
from effectd.analyses.regions import views as regions
from effectd.analyses.summary import views as summary
from effectd.analyses.surfaces import views as surfaces
from effectd.analyses.whatif import views as whatif
from effectd.formats.view import View
from effectd.schemas import results

if TYPE_CHECKING:
    import pandas


class Drawable(BaseModel):
    view: ClassVar[View]
    _fetch: Callable[[Any], bytes] | None = None
    """Asks the service for this result in another format. Only the thin client, which cannot draw, sets it."""

    def to_frame(self) -> "pandas.DataFrame":
        """The records of `format=rows`. Needs pandas."""
        import pandas

        return pandas.DataFrame(self.view.as_records(self.model_dump()))

    def to_chart(self) -> dict[str, Any]:
        """A Vega-Lite specification."""
        return self.view.as_chart(self.model_dump())

    def to_image(self, form: Literal["svg", "png"] = "png") -> bytes:
        """The chart, drawn."""
        if self._fetch:
            return self._fetch(form)
        from effectd.formats import images

        return images.draw(self.view.render(self.model_dump(), form), form)

    def to_xlsx(self) -> bytes:
        """The records as an Excel workbook, with a sheet of ids, names and parameters."""
        return self._fetch("xlsx") if self._fetch else self.view.render(self.model_dump(), "xlsx")

    def _repr_svg_(self) -> str:
        return self.to_image("svg").decode()


class Effects(results.EffectsResult, Drawable):
    view = effects.VIEW


class Summary(results.SummaryResult, Drawable):
    view = summary.VIEW


class Surfaces(results.SurfacesResult, Drawable):
    view = surfaces.VIEW


class Interactions(results.InteractionsResult, Drawable):
    view = interactions.VIEW


class Regions(results.RegionsResult, Drawable):
    view = regions.VIEW


class Checks(results.ChecksResult, Drawable):
    view = checks.VIEW


class Comparisons(results.ComparisonsResult, Drawable):
    view = comparisons.VIEW


class Monotonicity(results.MonotonicityResult, Drawable):
    view = monotonicity.VIEW


class Marginals(results.MarginalsResult, Drawable):
    view = marginals.VIEW


class WhatIf(results.WhatIfResult, Drawable):
    view = whatif.VIEW

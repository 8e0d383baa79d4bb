"""The API's results, able to become data frames and pictures."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import BaseModel

from effectd.analyses.checks import views as checks
from effectd.analyses.effects import views as effects
from effectd.analyses.interactions import views as interactions
from effectd.analyses.regions import views as regions
from effectd.analyses.summary import views as summary
from effectd.analyses.surfaces import views as surfaces
from effectd.formats import images
from effectd.formats.view import View
from effectd.schemas import results

if TYPE_CHECKING:
    import pandas


class Drawable(BaseModel):
    view: ClassVar[View]

    def to_frame(self) -> "pandas.DataFrame":
        """The records of `format=rows`. Needs pandas."""
        import pandas

        return pandas.DataFrame(self.view.as_records(self.model_dump()))

    def to_chart(self) -> dict[str, Any]:
        """A Vega-Lite specification."""
        return self.view.as_chart(self.model_dump())

    def to_image(self, form: Literal["svg", "png"] = "png") -> bytes:
        """The chart, drawn."""
        return images.draw(self.view.render(self.model_dump(), form), form)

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

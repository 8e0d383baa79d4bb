"""The API's results, able to become data frames and pictures."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import BaseModel

from effectd.formats import images
from effectd.formats.records import as_records
from effectd.formats.render import as_chart, render
from effectd.schemas import results

if TYPE_CHECKING:
    import pandas


class Drawable(BaseModel):
    analysis: ClassVar[str]

    def to_frame(self) -> "pandas.DataFrame":
        """The records of `format=rows`. Needs pandas."""
        import pandas

        return pandas.DataFrame(as_records(self.analysis, self.model_dump()))

    def to_chart(self) -> dict[str, Any]:
        """A Vega-Lite specification."""
        return as_chart(self.analysis, self.model_dump())

    def to_image(self, form: Literal["svg", "png"] = "png") -> bytes:
        return images.draw(render(self.analysis, self.model_dump(), form), form)

    def _repr_svg_(self) -> str:
        return self.to_image("svg").decode()


class Effects(results.EffectsResult, Drawable):
    analysis = "effects"


class Summary(results.SummaryResult, Drawable):
    analysis = "summary"


class Surfaces(results.SurfacesResult, Drawable):
    analysis = "surfaces"


class Interactions(results.InteractionsResult, Drawable):
    analysis = "interactions"


class Regions(results.RegionsResult, Drawable):
    analysis = "regions"


class Checks(results.ChecksResult, Drawable):
    analysis = "checks"

"""Checks the request's rows against the model, and sends them to one worker."""

from effectd.analyses.base import Analysis, Plan, Workers
from effectd.analyses.context import Context
from effectd.analyses.effects.plan import grid_texts
from effectd.analyses.whatif.views import VIEW
from effectd.errors import Code, EffectdError
from effectd.messages import InlineTable, RowSpec, Task
from effectd.models.binding import bind_columns
from effectd.schemas.registry import Feature
from effectd.schemas.requests import WhatIfRequest
from effectd.schemas.results import WhatIfResult
from effectd.tables.names import as_number

Value = bool | int | float | str | None


class ProfileSpec(Task[bytes], frozen=True):
    """Gives the answer's own fields."""

    table: InlineTable
    reference: RowSpec
    """The model, and the dataset whose rows supply the grids. Its id is empty if there is none."""
    features: dict[str, str]
    """From the model's name for each feature to vary to the name that the answer uses."""
    grid: tuple[str, ...]
    grid_size: int
    is_ratio: bool


class ReadRow(Task[dict[str, Value]], frozen=True):
    """Gives a stored row's values of a model's features."""

    model: str
    dataset: str
    row: int


def bad_cell(row: int, column: str, cause: str) -> EffectdError:
    """The error for one value in the request's rows."""
    return EffectdError(Code.INVALID_PARAMETER, f"In row {row} of `rows` (counting from 0), column {column!r} {cause}.")


def plan(context: Context, request: WhatIfRequest) -> Plan[ProfileSpec]:
    reference, features = context.rows(request), context.features(request.feature)
    if request.dataset is None and not (request.grid and len(features) == 1):
        raise EffectdError(
            Code.INVALID_PARAMETER, "Give a `dataset` to supply the grids, or one `feature` and its `grid`."
        )
    grid = grid_texts(request.grid, features)
    points = len(grid) or sum(context.most_points(name, request.grid_size) + 1 for name in features)
    values = 2 * points * len(request.rows) * len(reference.outputs)
    context.refuse_above("max_response_values", values, "numbers in its answer", "`grid_size`, or send fewer `rows`")

    own = context.manifest.description.features
    names = {feature.name: name for feature, name in zip(own, context.features(), strict=True)}
    varied = {feature: name for feature, name in names.items() if name in features}
    spec = ProfileSpec(_table(own, request.rows), reference, varied, grid, request.grid_size, request.scale == "ratio")
    parameters = context.parameters(request.model_copy(update={"rows": ()}), reference, feature=features)
    return Plan(parameters | {"rows": len(request.rows)}, [spec])


def _table(features: list[Feature], rows: tuple[dict[str, Value], ...]) -> InlineTable:
    """The columns that the model reads. No other value of a row goes any further."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    try:
        bound = bind_columns(features, keys)
    except EffectdError as error:
        raise EffectdError(error.code, error.detail.replace("The dataset has", "Row 0 of `rows` has", 1)) from None
    columns = []
    for feature, (name, own) in zip(features, bound.items(), strict=True):
        takes_number = feature.dtype != "object" and (feature.encoding == "value" or own != [name])
        for key in own:
            if lacking := [position for position, row in enumerate(rows) if key not in row]:
                raise bad_cell(lacking[0], key, "is absent. Send null for a missing value")
            cells = (_number(feature, at, key, row[key]) if takes_number else row[key] for at, row in enumerate(rows))
            columns.append((key, tuple(cells)))
    return InlineTable(tuple(columns))


def _number(feature: Feature, row: int, column: str, value: Value) -> Value:
    """A value for a numeric input, as a number or None."""
    if value is None or (isinstance(value, int) and abs(value) < 2**63):
        return value if feature.categorical or value is None else int(value)
    if (number := as_number(str(value))) is None:
        raise bad_cell(row, column, f"has {str(value)[:80]!r}, but the model takes a number")
    if not feature.dtype.startswith("float") and not number.is_integer():
        raise bad_cell(row, column, f"has {value}, but the model takes a whole number")
    return number


async def compute(context: Context, spec: ProfileSpec, workers: Workers) -> bytes:
    return await workers.run(spec)


WHATIF = Analysis(WhatIfRequest, WhatIfResult, VIEW, plan, compute)

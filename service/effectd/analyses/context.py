"""A request's model and dataset, against which its names are resolved and its size is judged."""

import copy
from dataclasses import dataclass

from effectd.errors import Code, EffectdError, suggestion
from effectd.formats import Json
from effectd.messages import ModelSpec, RowSpec
from effectd.models.binding import bind_columns, has_levels
from effectd.schemas.registry import Feature
from effectd.schemas.requests import MOST_PLAIN_NUMBERS, AnalysisRequest
from effectd.settings import Limits
from effectd.storage.records import DatasetRecord, ModelRecord
from effectd.tables.conditions import parse_rule
from effectd.tables.dates import as_date
from effectd.tables.names import LabelIndex, NameIndex, as_number

SECONDS_PER_VALUE = 2e-9


@dataclass(frozen=True)
class Size:
    """Upper bounds, known before any row is read."""

    rows: int
    group_rows: int
    """In any one group."""
    groups: int
    outputs: int


class Context:
    baseline: Context
    """Only for a request that names one."""

    def __init__(self, model: ModelRecord, dataset: DatasetRecord | None, limits: Limits) -> None:
        """Without a dataset, features go by the model's own names."""
        self.model, self.limits = model, limits
        self.dataset_id, self.table_rows = (dataset.id, dataset.layout.rows) if dataset else ("", 0)
        self.manifest, self.outputs = model.manifest, model.manifest.description.outputs
        self._columns = {column.name: column for column in dataset.layout.columns} if dataset else {}
        features = model.manifest.description.features
        names = bind_columns(features, list(self._columns)) if dataset else [feature.name for feature in features]
        self._features: dict[str, Feature] = dict(zip(names, features, strict=True))
        self._by_model = {feature.name: name for name, feature in self._features.items()}
        self._feature_names, self._model_names = NameIndex(self._features), NameIndex(self._by_model)
        self._column_names, self._variable_names = NameIndex(self._columns), NameIndex(self._columns | self._features)

    def against(self, baseline: Context) -> Context:
        """A copy with a baseline."""
        compared = copy.copy(self)
        compared.baseline = baseline
        return compared

    def features(self, wanted: tuple[str, ...] = ()) -> list[str]:
        """The wanted features, or all, in the table's spelling."""
        return list(dict.fromkeys(map(self._feature, dict.fromkeys(wanted)))) or list(self._features)

    def alike(self, wanted: str) -> list[str]:
        """The features that a name can mean, in the table's spelling or the model's."""
        found = self._feature_names.alike(wanted) or [self._by_model[name] for name in self._model_names.alike(wanted)]
        return [self._by_model[wanted]] if wanted in self._by_model and wanted not in found else found

    def _feature(self, wanted: str) -> str:
        if len(found := self.alike(wanted)) == 1:
            return found[0]
        note = " It is a column, but the model does not take it as a feature." if wanted in self._columns else ""
        raise EffectdError(
            Code.UNKNOWN_FEATURE, f"No feature {wanted[:200]!r}.{note} {suggestion(wanted, found or self._features)}"
        )

    def column(self, wanted: str, parameter: str) -> str:
        """The table's spelling of a column that `parameter` names."""
        return self._column_names.find_column(wanted, parameter)

    def variable(self, wanted: str, parameter: str) -> str:
        """As `column`, for a name that may be a feature's too."""
        found = self.alike(wanted)
        return (
            found[0]
            if len(found) == 1 and wanted not in self._columns
            else self._variable_names.find_column(wanted, parameter)
        )

    def bases(self, texts: tuple[str, ...]) -> dict[str, str]:
        """From a request's `base` to the point that it gives for each column or feature."""
        bases: dict[str, str] = {}
        for text in texts:
            rule = parse_rule(text, self._variable_names)
            if rule.op != "==" or rule.or_missing or bases.setdefault(rule.column, rule.values[0]) != rule.values[0]:
                raise EffectdError(
                    Code.INVALID_PARAMETER,
                    f"`base` takes one point for a feature, such as age==45, not {text[:200]!r}.",
                )
        return bases

    def is_categorical(self, name: str) -> bool:
        """Whether a feature, or any other column, has levels."""
        if name in self._features:
            return name not in self._columns or has_levels(self._features[name], self._columns[name])
        return self._columns[name].kind not in ("number", "date")

    def most_points(self, name: str, size: int) -> int:
        """A bound on the length of a feature's or column's grid of at most `size` points."""
        levels = self._features[name].levels if name in self._features else None
        known = self._columns[name].distinct + 1 if name in self._columns else len(levels or [])
        return max(1, min(size, known))

    def rows(self, request: AnalysisRequest) -> RowSpec:
        """The rows and outputs that a request's common parameters name."""
        names = self._variable_names
        everything = request.sample_size == "all" or request.sample_size >= self.table_rows
        return RowSpec(
            models=(ModelSpec(self.model.id, self._outputs(request.output)),),
            dataset=self.dataset_id,
            scale="log" if request.scale == "ratio" else request.scale,
            rules=tuple(sorted({parse_rule(text, names) for text in request.filter}, key=str)),
            weight=None if request.weight is None else self.column(request.weight, "weight"),
            exposure=None if request.exposure is None else self.column(request.exposure, "exposure"),
            sample_size=None if everything else int(request.sample_size),
            seed=request.seed,
            group_by=None if request.group_by is None else names.find_column(request.group_by, "group_by"),
            group_bins=request.group_bins,
            group_edges=self._cut_points(request),
        )

    def _cut_points(self, request: AnalysisRequest) -> tuple[str, ...]:
        """`group_edges` in ascending order, without repeats."""
        values = {
            as_date(text) if (number := as_number(text)) is None else number: text for text in request.group_edges
        }
        if values and (request.group_by is None or None in values):
            raise EffectdError(
                Code.INVALID_PARAMETER, "`group_edges` are numbers or dates, at which `group_by` is cut."
            )
        self.refuse_above("max_groups", len(values) + 1, "groups", "the number of `group_edges`")
        return tuple(values[value] for value in sorted(values, key=lambda value: value or 0))

    def _outputs(self, wanted: tuple[str, ...]) -> tuple[int, ...]:
        classifier = self.manifest.description.classifier
        if not wanted:
            return self.manifest.description.default_outputs
        labels, positions = LabelIndex(self.outputs), [str(position) for position in range(len(self.outputs))]
        found = []
        for text in wanted:
            position = labels.find(text)
            # A class's label is never taken for a position.
            if position is None and (classifier or text not in positions):
                raise EffectdError(
                    Code.INVALID_PARAMETER,
                    f"No output {text[:200]!r}. {suggestion(text, self.outputs)} To explain another of the file's "
                    "outputs, register the model with `output_tensor`.",
                )
            found.append(int(text) if position is None else position)
        return tuple(dict.fromkeys(found))

    def output_names(self, rows: RowSpec) -> list[str]:
        return [self.outputs[output] for output in rows.outputs]

    def parameters(self, request: AnalysisRequest, rows: RowSpec, **resolved: object) -> Json:
        """The answer's `parameters`: the request's, with names as they were resolved."""
        common = {
            "output": self.output_names(rows),
            "group_by": rows.group_by,
            "weight": rows.weight,
            "exposure": rows.exposure,
        }
        return request.model_dump(mode="json") | common | resolved

    def facts(self) -> Json:
        """What every answer says about the model and the dataset, so that its charts can."""
        return {"classifier": self.manifest.description.classifier, "dataset_rows": self.table_rows or None}

    def size(self, rows: RowSpec) -> Size:
        """How many rows, groups and outputs a measurement of these rows can have."""
        groups, total = 1, self.table_rows
        if rows.group_edges:
            groups = len(rows.group_edges) + 2
        elif rows.group_by is not None:
            groups = self.most_points(rows.group_by, self.limits.max_groups + 1)
            if not self.is_categorical(rows.group_by):
                groups = min(groups, max(MOST_PLAIN_NUMBERS, rows.group_bins + 1) + 1)
        each = rows.sample_size or total
        return Size(min(each * groups, total), each, min(groups, total), len(rows.outputs))

    def seconds(self, rows: RowSpec, points: int, is_sweep: bool) -> float:
        """Roughly how long one core takes to predict these rows at some points, which a sweep's rows all share."""
        cost = self.manifest.cost
        predictions = cost.per_row * (1 if is_sweep else points) + cost.per_point * points
        per_row = predictions * self.manifest.seconds_per_row + points * len(self.outputs) * SECONDS_PER_VALUE
        return self.size(rows).rows * per_row

    def refuse_above(self, limit: str, amount: int, what: str, lower: str) -> None:
        """Raises `too_large` if an amount of `what` passes the setting `limit`. `lower` says what to ask less of."""
        if amount > (most := getattr(self.limits, limit)):
            raise EffectdError(
                Code.TOO_LARGE,
                f"The request needs up to {amount:,} {what}, and the limit is {most:,} (EFFECTD_{limit.upper()}). "
                f"Lower {lower}.",
            )

    def check_size(self, predictions: int, values: int, points: str = "`grid_size`") -> None:
        """Refuses too many predictions, or too many numbers in the answer. `points` is what sets the grid's size."""
        lower = f"`sample_size` or {points}, or name fewer features"
        self.refuse_above("max_predictions", predictions, "predictions", lower)
        lower = f"{points} or `ice_lines`, or ask for fewer features, outputs or groups"
        self.refuse_above("max_response_values", values, "numbers in its answer", lower)

"""A request's model and dataset, against which its names are resolved."""

from dataclasses import dataclass

from effectd.errors import Code, EffectdError, suggestion
from effectd.models.binding import bind_columns, has_levels
from effectd.schemas.registry import Feature
from effectd.schemas.requests import MOST_PLAIN_NUMBERS, AnalysisRequest
from effectd.settings import Limits
from effectd.storage.records import DatasetRecord, ModelRecord
from effectd.tables.conditions import parse_rule
from effectd.tables.names import LabelIndex, NameIndex
from effectd.workers.messages import Scope


@dataclass(frozen=True)
class Size:
    """Upper bounds, known before any row is read."""

    rows: int
    groups: int
    outputs: int


class Subject:
    def __init__(self, model: ModelRecord, dataset: DatasetRecord, limits: Limits) -> None:
        self.model, self.dataset, self.limits = model, dataset, limits
        self.recipe, self.outputs = model.recipe, model.recipe.description.outputs
        self._columns = {column.name: column for column in dataset.layout.columns}
        features = model.recipe.description.features
        self._features: dict[str, Feature] = dict(
            zip(bind_columns(features, list(self._columns)), features, strict=True)
        )
        self._by_model = {feature.name: name for name, feature in self._features.items()}
        self._feature_names, self._model_names = NameIndex(self._features), NameIndex(self._by_model)
        self._column_names, self._variable_names = NameIndex(self._columns), NameIndex(self._columns | self._features)

    def features(self, wanted: tuple[str, ...]) -> list[str]:
        """In the table's spelling. None wanted means all."""
        return list(dict.fromkeys(map(self._feature, dict.fromkeys(wanted)))) or list(self._features)

    def _feature(self, wanted: str) -> str:
        found = self._feature_names.alike(wanted) or [self._by_model[name] for name in self._model_names.alike(wanted)]
        if wanted in self._by_model and wanted not in found:
            found = [self._by_model[wanted]]
        if len(found) == 1:
            return found[0]
        note = " It is a column, but the model does not take it as a feature." if wanted in self._columns else ""
        raise EffectdError(
            Code.UNKNOWN_FEATURE, f"No feature {wanted[:200]!r}.{note} {suggestion(wanted, found or self._features)}"
        )

    def column(self, wanted: str, parameter: str) -> str:
        return self._column_names.find_column(wanted, parameter)

    def is_categorical(self, name: str) -> bool:
        if name in self._features:
            return name not in self._columns or has_levels(self._features[name], self._columns[name])
        return self._columns[name].kind != "number"

    def _is_plain_date(self, name: str) -> bool:
        return name not in self._features and self._columns[name].kind == "date"

    def most_points(self, name: str, size: int) -> int:
        """A bound on a grid's length."""
        levels = self._features[name].levels if name in self._features else None
        known = self._columns[name].distinct + 1 if name in self._columns else len(levels or [])
        return max(1, min(size, known))

    def scope(self, request: AnalysisRequest) -> Scope:
        names = self._variable_names
        everything = request.sample_size == "all" or request.sample_size >= self.dataset.layout.rows
        return Scope(
            model=self.model.id,
            dataset=self.dataset.id,
            outputs=self._outputs(request.output),
            scale=request.scale,
            rules=tuple(sorted({parse_rule(text, names) for text in request.filter}, key=str)),
            weight=None if request.weight is None else self.column(request.weight, "weight"),
            sample_size=None if everything else int(request.sample_size),
            seed=request.seed,
            group_by=None if request.group_by is None else names.find_column(request.group_by, "group_by"),
            group_bins=request.group_bins,
        )

    def _outputs(self, wanted: tuple[str, ...]) -> tuple[int, ...]:
        classifier = self.recipe.description.classifier
        if not wanted:
            return (1,) if classifier and len(self.outputs) == 2 else tuple(range(len(self.outputs)))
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

    def size(self, scope: Scope) -> Size:
        groups = 1
        if scope.group_by is not None:
            groups = self.most_points(scope.group_by, self.limits.max_groups + 1)
            if not self.is_categorical(scope.group_by) or self._is_plain_date(scope.group_by):
                groups = min(groups, max(MOST_PLAIN_NUMBERS, scope.group_bins + 1) + 1)
        rows = scope.sample_size or self.dataset.layout.rows
        return Size(rows, min(groups, rows), len(scope.outputs))

    def used(self, scope: Scope) -> dict[str, object]:
        """The parameters that a scope resolves, for the answer's `parameters`."""
        return {
            "output": [self.outputs[output] for output in scope.outputs],
            "group_by": scope.group_by,
            "weight": scope.weight,
        }

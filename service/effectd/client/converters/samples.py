"""Rows of the user's sample: as the model takes them, and as the service takes them with the model's scores."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from effectd.arrays import Floats
from effectd.client.converters.export import label_of
from effectd.errors import quoted

MOST_ROWS = 2000
NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "boolean", "decimal")


@dataclass(frozen=True)
class Sample:
    rows: Any
    """As the model takes them: a pandas or polars frame, or an array."""
    table: pd.DataFrame
    """The same values, under the features' names."""

    def scores(self, predict: Callable[[Any], Any]) -> Floats:
        """What `predict` gives for the rows, shaped [rows, outputs]."""
        try:
            scores = predict(fresh(self.rows))
        except Exception as error:  # Each library has errors of its own.
            raise ValueError(
                f"The model cannot score the sample. Give rows as it took them in training. It says: {error}"
            ) from error
        if isinstance(scores, list):
            raise ValueError("The model classifies several targets at once. Register a model for each target.")
        return np.asarray(scores, np.float64).reshape(len(self.table), -1)

    def upload(self, scores: Floats, given: Mapping[str, Any], names: list[str]) -> tuple[pd.DataFrame, list[str]]:
        """A table of these features and the scores, as the user's metadata describes it, and the scores' names."""
        columns = {name: _plain(self.table[name], given.get("categories", {}).get(name)) for name in names}
        scores = _linked(scores, given)
        stem = "expected"
        while any(name.startswith(stem) for name in names):
            stem = f"source_{stem}"
        expected = [f"{stem}_{position}" for position in range(scores.shape[1])]
        return pd.DataFrame(columns | dict(zip(expected, scores.T, strict=True))), expected


def read_sample(sample: Any, fitted_names: list[str] | None, given: Mapping[str, Any]) -> Sample:
    """A seeded draw of the sample's rows, with the model's columns in its order.

    `fitted_names` are the columns' names in training, if the model knows them.
    """
    check_type(sample)
    # LightGBM writes a space in a name as `_`.
    spelled = {str(name).replace(" ", "_"): str(name) for name in getattr(sample, "columns", ())}
    spelled |= {name: name for name in spelled.values()}
    fitted_names = fitted_names and [spelled.get(name, name) for name in fitted_names]
    if len(sample) == 0:
        raise ValueError("The sample has no rows. Give some of the rows on which the model was fitted.")
    chosen = np.sort(np.random.default_rng(0).choice(len(sample), min(len(sample), MOST_ROWS), replace=False))
    rows = sample.iloc[chosen].reset_index(drop=True) if isinstance(sample, pd.DataFrame) else sample[chosen]
    names = [str(name) for name in given["feature_names"]] if given.get("feature_names") is not None else None
    if names and fitted_names and names != fitted_names and sorted(names) == sorted(fitted_names):
        raise ValueError(f"The model was fitted on {quoted(fitted_names)}, in that order. Leave `feature_names` out.")
    if not isinstance(rows, np.ndarray):
        rows = _model_columns(rows, fitted_names, names)
    table = _as_pandas(rows)
    if isinstance(rows, np.ndarray) and not (names or fitted_names):
        raise ValueError("An array does not name its columns. Give `feature_names`, in the order used for training.")
    names = names or fitted_names or [str(name) for name in table.columns]
    if len(names) != table.shape[1]:
        raise ValueError(f"The sample has {table.shape[1]} columns for the {len(names)} features {quoted(names)}.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Several columns are named {quoted(repeated)}. Give each its own name.")
    if isinstance(rows, np.ndarray) and fitted_names:
        rows = table = table.set_axis(fitted_names, axis=1).infer_objects()
    return Sample(rows, table.set_axis(names, axis=1))


def check_type(sample: Any) -> None:
    """Raises unless the sample is a frame or a matrix."""
    is_polars = type(sample).__module__.startswith("polars") and type(sample).__name__ == "DataFrame"
    if not (is_polars or isinstance(sample, pd.DataFrame | np.ndarray)):
        raise TypeError(
            f"`sample` must be a pandas or polars data frame or a NumPy array, not a {type(sample).__name__}."
        )
    if len(sample.shape) != 2:
        raise ValueError(f"`sample` must be shaped [rows, features], not {list(sample.shape)}.")


def category_labels(sample: Any) -> dict[str, list[str]]:
    """The labels, in code order, of each column of pandas' `category` type."""
    return {
        str(name): [label_of(level) for level in dtype.categories]
        for name, dtype in _as_pandas(sample).dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype)
    }


def holds_numbers(column: pd.Series[Any]) -> bool:
    """Whether the values are numbers or truth values, whatever the column's type."""
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return pd.api.types.infer_dtype(values) in NUMBER_KINDS


def fresh(rows: Any) -> Any:
    """A copy, for a step that may overwrite its input."""
    return rows.copy() if hasattr(rows, "copy") else rows.clone()


def _model_columns(frame: Any, fitted_names: list[str] | None, names: list[str] | None) -> Any:
    """A frame may hold further columns, such as the target, and in any order."""
    by_name = {str(name): name for name in frame.columns}
    if fitted_names and (absent := [name for name in fitted_names if name not in by_name]):
        raise ValueError(f"The sample lacks the column(s) {quoted(absent)}, on which the model was fitted.")
    wanted = fitted_names or names
    return frame[[by_name[name] for name in wanted]] if wanted and set(wanted) <= set(by_name) else frame


def _as_pandas(rows: Any) -> pd.DataFrame:
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, np.ndarray):
        return pd.DataFrame(rows, dtype=object if rows.dtype.kind in "OUS" else None)
    frame: pd.DataFrame = rows.to_pandas()
    return frame


def _plain(column: pd.Series[Any], labels: Any) -> pd.Series[Any]:
    """The column as numbers or text. If the user gave labels for its codes, as those."""
    if not holds_numbers(column):
        return column.astype(object).map(label_of, na_action="ignore").astype("string")
    is_coded = labels is not None and column.dropna().isin(range(len(labels))).all()
    if is_coded and not isinstance(column.dtype, pd.CategoricalDtype):
        return column.map(dict(enumerate(map(label_of, labels)))).astype("string")
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column
    return column.astype(object).where(column.notna(), np.nan).astype(np.float64)


def _linked(scores: Floats, given: Mapping[str, Any]) -> Floats:
    """The service applies the user's `link` before it compares."""
    match given.get("link"):
        case "exp":
            return np.exp(scores)
        case "softmax":
            return np.asarray(np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)))
        case "sigmoid":
            is_binary = scores.shape[1] == 1 and len(given.get("classes", ())) == 2
            return np.asarray(np.exp(-np.logaddexp(0, scores * (np.array([1, -1]) if is_binary else -1))))
    return scores

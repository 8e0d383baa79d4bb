"""Imputers and encoders. An encoder is asked what it gives for each level, so every option of it is kept."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

from effectd.arrays import Array, Floats
from effectd.client.converters.export import label_of
from effectd.client.converters.graph import MISSING_TEXT, Column, Graph, Tensor, columns_of, refuse_missing


def write_encoder(graph: Graph, encoder: Any, columns: Sequence[Column]) -> list[Column]:
    """The output of a OneHotEncoder, an OrdinalEncoder or a TargetEncoder."""
    is_strict = getattr(encoder, "handle_unknown", None) == "error"
    tried = [_values_to_try(*own, is_strict) for own in zip(columns, encoder.categories_, strict=True)]
    results = []
    for position, (column, own, table) in enumerate(zip(columns, tried, _answers(encoder, tried), strict=True)):
        keys = [np.nan if key == MISSING_TEXT and not column.is_text else key for key in own if key is not None]
        codes = [
            graph.look_up(column, keys, values[: len(keys)], np.nan if is_strict else values[-1]) for values in table.T
        ]
        if isinstance(encoder, OneHotEncoder):
            results += one_hot(graph, codes[0], encoder._n_features_outs[position])
        else:
            stays_missing = np.isnan(table[: len(keys)]).any()
            results += columns_of(graph.side_by_side(codes), [column] * len(codes) if stays_missing else None)
    return results


def _values_to_try(column: Column, categories: Array, is_strict: bool) -> dict[Any, Any]:
    """What the encoder is handed for each level, for a missing value (MISSING_TEXT) and for an unseen one (None).

    A strict encoder refuses the values that it has not seen, so those are left out, and the feature is told so.
    """
    known = [level for level in categories.tolist() if not pd.isna(level)]
    levels, missing = levels_reaching(column, known)
    # Encoders tell None from NaN. A table has one kind of missing value: the one that training had.
    if pd.isna(missing) and (seen := [level for level in categories.tolist() if pd.isna(level)]):
        missing = next((own for own in seen if type(own) is type(missing)), seen[0])
    elif is_strict and missing not in known:
        refuse_missing([column])
        missing = next(iter(known))
    if not is_strict:
        unseen = max(map(str, known), default="") + "?" if column.is_text else 2.0 * max(map(abs, known), default=0) + 1
        return levels | {MISSING_TEXT: missing, None: unseen}
    levels = {key: level for key, level in levels.items() if key not in column.replaced or level in known}
    if column.feature:
        column.feature.allow_only(levels)
    return levels | {MISSING_TEXT: missing}


def levels_reaching(column: Column, known: Sequence[Any]) -> tuple[dict[Any, Any], Any]:
    """For a step that knows these levels: what it is handed for each key of the column, and for a missing value."""
    if not column.is_text:
        if column.feature and any(isinstance(level, str) for level in known):
            raise ValueError(
                f"The model's levels for {column.feature.name!r} include text, but the sample's column holds none. "
                "Give rows in which it does."
            )
        return {level if isinstance(level, int) else float(level): level for level in known}, np.nan
    levels = {label_of(level): level for level in known} | dict(column.replaced)
    missing = levels.pop(MISSING_TEXT)
    # A table cannot tell empty text from a missing value.
    return levels, MISSING_TEXT if pd.isna(missing) and MISSING_TEXT in known else missing


def _answers(encoder: Any, tried: list[dict[Any, Any]]) -> list[Floats]:
    """For each column, what its values become, shaped [values, outputs].

    For a one-hot encoder the only output is the position of the 1, or -1.
    """
    rows, probe = max(map(len, tried)), {}
    for position, (own, levels) in enumerate(zip(tried, encoder.categories_, strict=True)):
        padded = list(islice(cycle(own.values()), rows))
        probe[position] = pd.Series(padded, dtype=None if levels.dtype.kind in "biuf" else object)
    encoded = encoder.transform(pd.DataFrame(probe).set_axis(getattr(encoder, "feature_names_in_", probe), axis=1))
    encoded = encoded if sparse.issparse(encoded) else np.asarray(encoded, np.float64)
    if isinstance(encoder, OneHotEncoder):
        places = sparse.block_diag([np.arange(1.0, width + 1)[:, None] for width in encoder._n_features_outs])
        encoded = (sparse.csr_array(encoded) @ places).toarray() - 1
    return [table[: len(own)] for own, table in zip(tried, np.hsplit(encoded, len(tried)), strict=True)]


def one_hot(graph: Graph, codes: Tensor, width: int) -> list[Column]:
    """`width` columns, each of which is 1 where the code is its position."""
    if not width:
        return []
    return columns_of(graph.add("Equal", codes, np.arange(width, dtype=codes.dtype), dtype=bool, width=width))


def write_imputer(graph: Graph, imputer: Any, columns: Sequence[Column], dtype: type) -> list[Column]:
    """The output of a SimpleImputer that computes in this type."""
    marker = imputer.missing_values
    # It drops a column that had no values in training.
    fills = {at: fill for at, fill in enumerate(imputer.statistics_) if imputer.keep_empty_features or fill == fill}
    results = {at: _impute_text(columns[at], marker, fill) for at, fill in fills.items() if columns[at].is_text}
    if numeric := [at for at in fills if at not in results]:
        values = graph.matrix([columns[at] for at in numeric], dtype)
        is_missing = _is_marked(graph, values, marker)
        filled = graph.add("Where", is_missing, np.array([fills[at] for at in numeric], dtype), values)
        for position, at in enumerate(numeric):
            results[at] = Column(filled, position, columns[at].feature if pd.isna(marker) else None)
        if not pd.isna(marker):
            refuse_missing(columns[at] for at in numeric)
    flags = write_indicator(graph, imputer.indicator_, columns) if imputer.add_indicator else []
    return [results[at] for at in fills] + flags


def write_indicator(graph: Graph, indicator: Any, columns: Sequence[Column]) -> list[Column]:
    """The output of a MissingIndicator."""
    flags = []
    for column in (columns[at] for at in indicator.features_):
        if column.is_text:
            marked = _marked_labels(column, indicator.missing_values)
            keys = list(dict.fromkeys([MISSING_TEXT, *marked]))
            flags.append(graph.look_up(column, keys, np.isin(keys, marked).astype(np.float64), 0))
        else:
            flags.append(_is_marked(graph, graph.matrix([column], np.float64), indicator.missing_values))
    return [Column(flag) for flag in flags]


def _is_marked(graph: Graph, values: Tensor, marker: Any) -> Tensor:
    if pd.isna(marker) or isinstance(marker, str):
        return graph.add("IsNaN", values, dtype=bool)
    return graph.add("Equal", values, float(marker), dtype=bool)


def _marked_labels(column: Column, marker: Any) -> list[str]:
    """As in scikit-learn, an imputer that looks for NaN passes over None, and the reverse."""
    if isinstance(marker, str):
        return [marker]
    return [
        label
        for label, value in column.replaced.items()
        if pd.isna(value) and (marker is pd.NA or (pd.isna(marker) and (value is None) == (marker is None)))
    ]


def _impute_text(column: Column, marker: Any, fill: Any) -> Column:
    return replace(column, replaced={**column.replaced, **dict.fromkeys(_marked_labels(column, marker), fill)})

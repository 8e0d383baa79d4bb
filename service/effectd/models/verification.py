"""Compares a model's predictions with the scores that its source gave for a sample, and says why they may differ."""

from itertools import combinations

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.errors import Code, EffectdError, quoted
from effectd.models.fit import order_that_fits
from effectd.models.links import apply_link
from effectd.models.predictor import Predictor

TOLERANCE = 0.01
"""Of the root mean square difference, as a share of the scores' standard deviation."""
MOST_SWAPPED_FEATURES, ROWS_FOR_SWAPS = 40, 200


def _errors(predicted: Floats, expected: Floats) -> Floats:
    """Each difference, [outputs, rows], in standard deviations of the scores. A lost prediction is infinitely far."""
    # A constant output, such as a class that is never predicted, has no spread to measure by.
    spread = np.maximum(expected.std(axis=1), 1e-3 * np.abs(expected).max(axis=1) + 1e-30)
    return np.asarray(np.nan_to_num(np.abs(predicted - expected) / spread[:, None], nan=np.inf, posinf=np.inf))


def _distance(predicted: Floats, expected: Floats) -> float:
    return float(np.sqrt((_errors(predicted, expected) ** 2).mean(axis=1)).max())


@np.errstate(all="ignore")
def verify(predictor: Predictor, rows: Indices, expected: Floats) -> None:
    """Raises `export_differs` unless the predictions for these rows match the `expected` scores, [outputs, rows]."""
    if not np.ptp(expected, axis=1).any():
        raise EffectdError(
            Code.INVALID_PARAMETER,
            "The sample's usable rows all have the same score, which verifies nothing. Send more.",
        )
    predicted = predictor.predict_all(rows)[:, 0]
    if (distance := _distance(predicted, expected)) <= TOLERANCE:
        return
    errors = _errors(predicted, expected).max(axis=0)
    size = f"by {distance:.1%} of their standard deviation" if np.isfinite(distance) else "as some are not finite"
    raise EffectdError(
        Code.EXPORT_DIFFERS,
        f"The model's predictions differ from the sample's scores {size}: {np.count_nonzero(errors > TOLERANCE):,} of "
        f"{len(rows):,} rows differ, and row {rows[errors.argmax()] + 1} most. "
        f"{_likely_cause(predictor, rows, predicted, expected)} Nothing was stored.",
    )


def _likely_cause(predictor: Predictor, rows: Indices, predicted: Floats, expected: Floats) -> str:
    def match(values: Floats) -> bool:
        return _distance(values, expected) <= TOLERANCE

    for link in "exp", "sigmoid", "softmax":
        if match(apply_link(predicted.copy(), link)):
            return f"The file leaves out the model's last step. Set `link` to {link!r}."
    if match(np.log(predicted)) or match(np.log(predicted / (1 - predicted))):
        return "The scores are raw margins. Give the predictions after the link, such as probabilities."
    if match(1 - predicted) or match(predicted[::-1]):
        return "The scores are another class's. Give the second of two, or all in the model's order."
    if match(predicted + (expected - predicted).mean(axis=1, keepdims=True)):
        return "They differ by a constant, so the export has lost the base score, or an offset."
    if order := _swapped_order(predictor, rows, expected) or order_that_fits(
        predictor.model.manifest, predictor.features
    ):
        return f"The features seem to be in the wrong order. This one fits: {quoted(order, 100)}."

    differs = _errors(predicted, expected).max(axis=0) > TOLERANCE
    lacks = {name: np.isnan(feature.values(rows)) for name, feature in predictor.features.items()}
    if not (differs & ~np.any(list(lacks.values()), axis=0)).any():
        names = quoted(name for name, is_missing in lacks.items() if (is_missing & differs).any())
        cause = f"Only rows that lack {names} differ, so the export treats missing values in another way."
    elif differs.mean() < 0.5:
        cause = "Most rows agree, as when float32 rounding before a tree flips its splits."
    else:
        cause = (
            "Check the order of `feature_names` and of `categories`. Converters also lose categorical splits, and "
            "that a sparse matrix's zeros were missing values."
        )
    return f"{cause} The library's own file, or the fitted object given to the Python client, needs no converter."


def _swapped_order(predictor: Predictor, rows: Indices, expected: Floats) -> list[str] | None:
    """The features' order after the one swap of two numeric ones that makes the predictions match, if there is one."""
    rows, expected = rows[:ROWS_FOR_SWAPS], expected[:, :ROWS_FOR_SWAPS]
    values = {name: own.values(rows)[None] for name, own in predictor.features.items() if own.kind == "numeric"}
    for one, other in combinations(list(values)[:MOST_SWAPPED_FEATURES], 2):
        if _distance(predictor.predict(rows, {one: values[other], other: values[one]})[:, 0], expected) <= TOLERANCE:
            return [{one: other, other: one}.get(name, name) for name in predictor.features]
    return None

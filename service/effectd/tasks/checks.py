"""Measures how far the ONNX file's predictions are from the scores in a column."""

import numpy as np

from effectd.arrays import Indices
from effectd.effects.summing import over_rows
from effectd.tasks.selection import Flaw, Selection, are_scorable
from effectd.tasks.study import run_part
from effectd.workers.messages import KEPT_ROWS, CheckSpec, Measurement, Part, Tally, Track
from effectd.workers.tallies import WORST_ROWS


class CheckStudy:
    points = cells = 1

    def __init__(self, selection: Selection, spec: CheckSpec) -> None:
        self.selection, self._tolerance = selection, spec.tolerance
        columns = selection.pairing.table.columns
        self._expected = [columns[name].numbers("`expected` needs scores") for name in spec.expected]
        self.groups = selection.groups(
            extra=[
                Flaw(np.flatnonzero(~np.isfinite(scores[selection.sample])), "rows_skipped", f"lack {name!r}")
                for name, scores in zip(spec.expected, self._expected, strict=True)
            ]
        )
        self._typical = np.array([[np.abs(scores[np.isfinite(scores)]).mean()] for scores in self._expected])

    def tally(self, group: int, rows: Indices) -> Tally:
        predictions = self.selection.evaluator.predict(rows)
        predicted, expected = predictions[:, 0], np.stack([scores[rows] for scores in self._expected])
        # No prediction where the source model has one is a difference too, of no stated size.
        is_lost = ~are_scorable(predictions)
        distance = np.where(is_lost, 0, np.abs(predicted - expected))
        differs = is_lost | (distance > self._tolerance * np.maximum(np.abs(expected), self._typical))
        worst = [
            (output, rows[row], expected[output, row], predicted[output, row])
            for output in range(len(predicted))
            for row in np.argsort(np.where(differs[output], -distance[output], 1), kind="stable")[:WORST_ROWS]
            if differs[output, row]
        ]
        moments = over_rows(np.stack([distance, differs], axis=1), np.ones(len(rows)))
        return {"differences": moments, KEPT_ROWS: np.array(worst).reshape(-1, 4)}

    def tracks(self) -> list[Track]:
        return [group.track() for group in self.groups]


def measure(part: Part[CheckSpec]) -> Measurement:
    return run_part(CheckStudy, part)

"""Measures how far the ONNX file's predictions are from the scores in a column."""

import numpy as np

from effectd.arrays import Indices
from effectd.effects.summing import over_rows
from effectd.tasks.selection import Flaw, Selection
from effectd.tasks.study import require_scorable, run_part
from effectd.workers.messages import WORST, CheckSpec, Measurement, Part, Tally, Track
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
        require_scorable(predictions := self.selection.evaluator.predict(rows), rows)
        predicted, expected = predictions[:, 0], np.stack([scores[rows] for scores in self._expected])
        distance = np.abs(predicted - expected)
        differs = distance > self._tolerance * np.maximum(np.abs(expected), self._typical)
        worst = [
            (output, rows[row], expected[output, row], predicted[output, row])
            for output in range(len(predicted))
            for row in np.argsort(-distance[output] * differs[output], kind="stable")[:WORST_ROWS]
            if differs[output, row]
        ]
        moments = over_rows(np.stack([distance, differs], axis=1), np.ones(len(rows)))
        return {"differences": moments, WORST: np.array(worst).reshape(-1, 4)}

    def tracks(self) -> list[Track]:
        return [group.track() for group in self.groups]


def measure(part: Part[CheckSpec]) -> Measurement:
    return run_part(CheckStudy, part)

"""The runner alone, for what no analysis asks of it yet."""

import numpy as np
import pytest

from effectd.compute.runner import Aggregator, run_shard
from effectd.compute.worker_cache import WorkerCache
from effectd.execution.pools import codec
from effectd.messages import InlineTable, Measurement, ModelSpec, RowSpec
from effectd.settings import Settings
from effectd.stats.moments import Moments, mean_over_rows
from effectd.stats.sums import PartialSums
from tests.support.graphs import formula


class DifferenceSums(PartialSums):
    difference: Moments


class DifferenceSpec(Measurement[list[int], DifferenceSums], frozen=True):
    pass


class DifferenceAggregator(Aggregator):
    def __init__(self, selection, spec):
        self.selection, self.groups = selection, selection.groups()

    def facts(self, group):
        return self.groups[group].rows.tolist()

    def sums(self, group, rows):
        one, other = (predictor.predict(rows) for predictor in self.selection.predictors)
        return DifferenceSums(mean_over_rows(one - other, self.selection.weights(rows)))


@pytest.mark.parametrize("is_inline", [False, True])
def test_two_models_share_the_rows_that_both_can_score(service, is_inline):
    table = {"a": (1, 2, None, 4), "b": (10, None, 30, 50), "c": ("x", "y", "x", "y")}
    models = (
        service.register("model", formula("a + c"), categories={"c": ["x", "y"]}),
        service.register("model", formula("b")),
    )
    dataset = InlineTable(tuple(table.items())) if is_inline else service.pair(formula("a"), table)["dataset"]
    task = DifferenceSpec(rows=RowSpec(tuple(ModelSpec(model, (0,)) for model in models), dataset))

    cache = WorkerCache(Settings(storage=str(service.storage)))
    reply = codec.success(
        run_shard(DifferenceAggregator, cache, codec.decoder(DifferenceSpec).decode(codec.encode(task)))
    )
    result = codec.result_of(reply, task)
    ((info, rows),) = result.groups
    assert (rows, info.rows_skipped, len(info.warnings)) == ([0, 3], 2, 2)
    assert DifferenceSums.merge([sums for _, sums in result.sums]).difference.mean.item() == np.mean([1 - 10, 5 - 50])

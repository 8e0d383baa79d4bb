"""Every analysis, format and interface, on a small and a large input: python -m benchmarks.interfaces"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.measuring import Caller, hardware, heading, ms, once, row, timed
from benchmarks.workloads import encoded, generated
from effectd import Client
from tests.support.processes import FRESH, Service, environment

ONE = {"feature": "x1"}
ANALYSES = {
    **{
        f"effects, {method}": ("effects", ONE | {"method": method})
        for method in ("pdp", "ice", "ale", "derivative", "rhale")
    },
    "effects, categorical PDP": ("effects", {"feature": "region"}),
    "effects, categorical ALE": ("effects", {"feature": "region", "method": "ale"}),
    "effects, 12 groups with bands": ("effects", ONE | {"group_by": "region", "confidence": 0.95}),
    "summary": ("summary", {}),
    "regions": ("regions", ONE),
    "surfaces, PDP": ("surfaces", {"feature": ["x0", "x1"]}),
    "surfaces, ALE": ("surfaces", {"feature": ["x0", "x1"], "method": "ale"}),
    "interactions, 500 rows": ("interactions", {"sample_size": 500}),
    "checks": ("checks", {"expected": "x0"}),
    "monotonicity, one feature": ("monotonicity", {"increasing": "x0"}),
    "marginals, one feature": ("marginals", ONE | {"target": "x1"}),
}


def measure(service, folder, workload, asked):
    """`asked` is the effects request whose result the formats, the client and the command carry."""
    client, times = Client(service.url), {}
    model, table = Path(folder, "model.onnx"), Path(folder, "table.csv")
    model.write_bytes(workload.onnx)
    workload.table.to_csv(table, index=False)
    times["register the model"], registered = once(partial(client.register_model, model))
    times["register a CSV file"], dataset = once(partial(client.register_dataset, table))
    times["register a data frame"], _ = once(partial(client.register_dataset, workload.table))
    pair = {"model": registered.id, "dataset": dataset.id}
    times["first request"], _ = once(partial(Caller(service), "effects", pair, **ONE))
    times["features"], _ = timed(partial(client.features, *pair.values()))
    for name, (route, parameters) in ANALYSES.items():
        times[name], _ = timed(partial(Caller(service), route, pair, **parameters))
    earlier = client.register_dataset(workload.table[::2])
    times["client, comparison of two datasets"], _ = once(
        partial(client.comparisons, *pair.values(), baseline_dataset=earlier)
    )
    times["client, first what-if"], _ = once(partial(client.whatif, *pair.values(), rows=workload.table[:1]))
    times["client, report"], _ = once(partial(client.report, *pair.values(), target="x1"))
    for form in "json", "rows", "csv", "xlsx", "vega-lite", "svg", "png":
        times[f"format={form}"], _ = timed(
            lambda form=form: service.ask("effects", pair, FRESH, format=form, **asked).raise_for_status()
        )
    times["client, cached"], result = timed(partial(client.effects, *pair.values(), **asked))
    times["client, to_frame"], _ = timed(result.to_frame)
    options = [f"--{name}={value}" for name, value in asked.items()]
    for name, arguments in (
        ("command, with a server", [*pair.values(), f"--url={service.url}"]),
        ("command, alone", [model, table]),
    ):
        command = [sys.executable, "-m", "effectd", "explain", *arguments, *options]
        times[name], _ = timed(partial(subprocess.run, command, env=environment(), check=True, capture_output=True))
    return times


def main():
    print(f"{hardware()}. Imputer, scaler, one-hot and 100 boosted trees. Milliseconds.")
    with tempfile.TemporaryDirectory() as folder, Service(folder) as service:
        small = encoded(
            HistGradientBoostingRegressor(early_stopping=False), *generated(1000, 5, seed=3), classify=False
        )
        large = encoded(
            HistGradientBoostingRegressor(early_stopping=False), *generated(200_000, 27, seed=4), classify=False
        )
        columns = [
            measure(service, folder, small, ONE | {"method": "ice"}),
            measure(service, folder, large, {"method": "ice"}),
        ]
    heading("Work", "1,000 rows, 8 features", "200,000 rows, 30 features")
    for name in columns[0]:
        row(name, *(ms(times[name]) for times in columns))


if __name__ == "__main__":
    main()

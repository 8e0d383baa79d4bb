"""Costs that must stay within a multiple of another: python -m benchmarks.costs [--only TEXT]"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.csv
from sklearn.ensemble import RandomForestRegressor
from xgboost import XGBRegressor

from benchmarks.measuring import Caller, best, hardware, heading, memory_mb, ms, once, row
from benchmarks.workloads import generated, plain
from tests.support.graphs import formula
from tests.support.processes import Service


def peaks(service):
    """The most memory that the web process and each worker have held, in MB."""
    return np.array([memory_mb(process.pid, "VmHWM") for process in (service.process, *service.workers())])


def first_start(folder):
    def until_ranking():
        with Service(folder, "--demo", NUMBA_CACHE_DIR=Path(folder, "kernels")) as service:
            service.result("summary", {"model": "demo", "dataset": "demo"})

    first, again = (once(until_ranking)[0] for _ in range(2))
    return f"{first:.1f} s", f"{again:.1f} s", first / again


def wide_table(folder):
    def per_feature(width):
        model = XGBRegressor(n_estimators=100, max_depth=6, max_bin=32)
        workload = plain(model, *generated(5000, width), train=2000)
        with Service(folder, wait_seconds=600) as service:
            return once(partial(Caller(service), "summary", workload.register(service)))[0] / width

    wide, narrow = per_feature(2000), per_feature(200)
    return f"{ms(wide)} ms", f"{ms(narrow)} ms", wide / narrow


def many_levels(folder):
    def regions(levels):
        random, labels = np.random.default_rng(0), [f"town {number}" for number in range(levels)]
        table = {"a": random.random(4 * levels), "town": labels * 4}
        with Service(folder) as service:
            pair = service.pair(formula("a * sin(town)"), table, categories={"town": labels})
            return once(partial(Caller(service), "regions", pair, feature="a"))[0]

    many, few = regions(50_000), regions(5000)
    return f"{ms(many)} ms", f"{ms(few)} ms", many / few


def large_forest(folder):
    workload = plain(RandomForestRegressor(100, n_jobs=-1, random_state=0), *generated(20_640, 8))
    with Service(folder) as service:
        Caller(service)("effects", workload.register(service), feature="x0")
        peak, size = peaks(service)[1:].max(), len(workload.onnx) / 2**20
    return f"{peak:,.0f} MB", f"{size:.0f} MB", peak / size


def large_csv(folder):
    pyarrow.csv.write_csv(pyarrow.table(generated(1_000_000, 20)[0]), path := Path(folder, "table.csv"))
    with Service(folder) as service, path.open("rb") as file:
        ours = once(partial(service.register, "dataset", file))[0]
    theirs = best(partial(pyarrow.csv.read_csv, path))[0]
    return f"{ms(ours)} ms", f"{ms(theirs)} ms", ours / theirs


def flat_format(form, folder):
    def peak(form):
        """Of all the service's processes together, beyond what they held before."""
        with Service(folder) as service:
            pair = service.pair(formula("x0 * x1"), generated(50_000, 4)[0])
            service.effects(pair)
            time.sleep(0.5)
            for process in service.process, *service.workers():
                Path(f"/proc/{process.pid}/clear_refs").write_text("5")
            before = peaks(service)
            asked = {"feature": "x0", "method": "ice", "ice_lines": 40_000, "sample_size": "all", "format": form}
            service.ask("effects", pair, **asked).raise_for_status()
            return (peaks(service) - before).sum()

    own, as_json = peak(form), peak("json")
    return f"{own:,.0f} MB", f"{as_json:,.0f} MB", own / as_json


COSTS = {
    "First start to the demo's ranking, over a restart": (first_start, 3),
    "A feature among 2,000 columns, over one among 200": (wide_table, 2),
    "Regions at 50,000 levels, over 5,000": (many_levels, 12),
    "A large forest: a worker's peak memory, over the file's size": (large_forest, 6),
    "Registering a CSV file of a million rows, over `pyarrow.csv.read_csv`": (large_csv, 3),
    "Peak memory for 2 million values as `rows`, over JSON's": (partial(flat_format, "rows"), 2),
    "The same as `csv`": (partial(flat_format, "csv"), 2),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the rows whose name has this text")
    only = parser.parse_args().only.lower()
    print(f"{hardware()}.")
    heading("Cost", "Measured", "Against", "Ratio")
    for name, (measure, most) in COSTS.items():
        if only in name.lower():
            with tempfile.TemporaryDirectory() as folder:
                own, other, ratio = measure(folder)
            row(name, own, other, f"{ratio:.2g}× ({'at most' if ratio <= most else 'MISSED'} {most})")


if __name__ == "__main__":
    main()

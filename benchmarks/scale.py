"""Time and memory as tables grow: python -m benchmarks.scale"""

import tempfile
import threading
from functools import partial
from pathlib import Path

import pyarrow
import pyarrow.csv
from xgboost import XGBRegressor

from benchmarks.measuring import Caller, hardware, heading, memory_mb, ms, once, row, timed
from benchmarks.workloads import generated, plain
from tests.support.processes import Service

WORK = {
    "PDP and ICE": ("effects", {"feature": "x1", "method": "ice"}),
    "ALE": ("effects", {"feature": "x1", "method": "ale"}),
    "Summary of 20 features": ("summary", {}),
    "Regions, 12 points": ("regions", {"feature": "x1", "grid_size": 12}),
}


def with_peak(service, work):
    """The work's result, and the most memory that any worker held meanwhile beyond its mapped files."""
    pids, peak, done = [worker.pid for worker in service.workers()], [0.0], threading.Event()

    def watch():
        while not done.wait(0.01):
            peak[0] = max(peak[0], *(memory_mb(pid, "RssAnon") for pid in pids))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        return work(), peak[0]
    finally:
        done.set()
        watcher.join()


def register(service, path):
    with path.open("rb") as file:
        return once(partial(service.register, "dataset", file))


def main():
    print(f"{hardware()}. XGBoost, 300 trees of depth 6, 20 features.")
    workload, found = plain(XGBRegressor(n_estimators=300, max_depth=6), *generated(20_000, 20)), {}
    with tempfile.TemporaryDirectory() as folder:
        for rows in 100_000, 1_000_000:
            pyarrow.csv.write_csv(pyarrow.table(generated(rows, 20, seed=1)[0]), path := Path(folder, "table.csv"))
            with Service(folder, wait_seconds=600) as service:
                model = service.register("model", workload.onnx, **workload.metadata)
                (seconds, dataset), peak = with_peak(service, partial(register, service, path))
                found.setdefault("Register the CSV file", []).append((seconds, peak))
                for name, (route, parameters) in WORK.items():
                    ask = partial(Caller(service), route, {"model": model, "dataset": dataset}, **parameters)
                    (seconds, _), peak = with_peak(service, partial(timed, ask))
                    found.setdefault(name, []).append((seconds, peak))
        heading("Work", "100,000 rows, ms", "1,000,000 rows, ms", "Growth", "Worker peak beyond mapped files, MB")
        for name, ((small, small_peak), (large, large_peak)) in found.items():
            row(name, ms(small), ms(large), f"{large / small:.1f}×", f"{small_peak:.0f} and {large_peak:.0f}")


if __name__ == "__main__":
    main()

"""effectd through HTTP against its peers, in one run: python -m benchmarks.speed [--table FILE] [--only TEXT]"""

import argparse
import logging
import os
import tempfile
import time
import warnings
from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import cached, peers
from benchmarks.measuring import Caller, hardware, heading, memory_mb, ms, once, row, timed
from benchmarks.workloads import catalogue, numeric_table
from tests.support.processes import Redis, Service

TOLERANCE = 1e-4


def compare(name, targets, service, cases, first=None, new_feature=None):
    """Each case is our call, the numbers in its answer, and a function from the answer to the peers."""
    ours, theirs, gaps = 0.0, defaultdict(float), defaultdict(list)
    for call, numbers, make_peers in cases:
        time.sleep(0.3)  # The peers' idle threads spin for a while.
        seconds, answer = timed(call)
        ours += seconds
        for peer, work in make_peers(answer).items():
            seconds, values = timed(work)
            theirs[peer] += seconds
            if values is not None:
                own = np.array(numbers(answer))
                # The gap is against the size of the values, or 1 for the targets' unit scale.
                gaps[peer].extend(np.abs(own - values).ravel() / max(np.abs(own).max(), 1))
    ratio = min(theirs.values()) / ours
    verdict = "aim" if ratio >= targets[1] else "met" if ratio >= targets[0] else "MISSED"
    agreeing = [gap for found in gaps.values() for gap in found if gap < TOLERANCE]
    differing = "".join(
        f"; {peer} DIFFERS at {len(over)} of {len(found)} points, by {max(over):.0e}"
        for peer, found in gaps.items()
        if (over := [gap for gap in found if not gap < TOLERANCE])
    )
    row(
        name,
        ms(ours / len(cases)),
        *("" if seconds is None else ms(seconds) for seconds in (new_feature, first)),
        ", ".join(
            f"{peer} {ms(total / len(cases))}" for peer, total in sorted(theirs.items(), key=lambda item: item[1])
        ),
        f"{ratio:.3g}×",
        f"{targets[0]:g} / {targets[1]:g}: {verdict}",
        f"{max(memory_mb(worker.pid, 'VmHWM') for worker in service.workers()):.0f}",
        (f"{max(agreeing):.0e}" if agreeing else "not compared") + differing,
    )


def curves(answer):
    return [effect["values"] for effect in answer["effects"]]


def pdp_row(name, targets, service, workload):
    ask, runtime = Caller(service), peers.Runtime(workload)
    pair = service.pair(workload.onnx, workload.table, **workload.metadata)
    call = partial(ask, "effects", pair, method="ice")
    first, *new_features = (once(partial(call, feature=feature))[0] for feature in workload.table.columns[:8])

    def others(answer):
        effect = answer["effects"][0]
        return peers.pdp_peers(workload, runtime, effect["feature"], effect["grid"])

    cases = [(partial(call, feature=feature), curves, others) for feature in workload.features]
    compare(name, targets, service, cases, first, np.median(new_features))


def other_rows(label, service, workload):
    runtime, features = peers.Runtime(workload), workload.features
    pair = service.pair(workload.onnx, workload.table, **workload.metadata)

    def ask(route, pair=pair, **parameters):
        return partial(Caller(service), route, pair, **parameters)

    def ale(answer):
        return peers.ale_peers(workload, runtime, answer["effects"][0]["feature"], answer["effects"][0]["grid"])

    cases = [(ask("effects", feature=feature, method="ale", center="start"), curves, ale) for feature in features]
    compare(f"ALE, {label}", (4, 10), service, cases)
    if label != "XGBoost":
        return

    def woodelf(answer):
        return {"woodelf": partial(peers.woodelf, workload, [effect["grid"] for effect in answer["effects"]])}

    case = ask("effects", method="ice"), lambda answer: [np.concatenate(curves(answer))], woodelf
    compare(f"All features, {label}", (10, 30), service, [case])

    def regions(answer):
        return {"effector": partial(peers.effector_regions, workload, runtime, answer["feature"])}

    compare(
        f"Regions, {label}", (10, 50), service, [(ask("regions", feature=name), None, regions) for name in features]
    )

    def surface(answer):
        return {"onnxruntime loop": partial(peers.surface_loop, runtime, features[:2], answer["surfaces"][0]["grid"])}

    case = (
        ask("surfaces", feature=features[:2], grid_size=20),
        lambda a: [np.ravel(a["surfaces"][0]["values"])],
        surface,
    )
    compare(f"PDP surface, 20 × 20, {label}", (10, 50), service, [case])

    small = replace(workload, table=workload.table.sample(500, random_state=0, ignore_index=True))
    small_runtime = peers.Runtime(small)

    def h_values(answer):
        overall = {entry["feature"]: entry["h"] for entry in answer["overall"]}
        return [[*map(overall.get, small.table), *(entry["h"] for entry in answer["pairs"])]]

    def h(answer):
        return {"onnxruntime loop": partial(peers.h_loop, small_runtime, [p["features"] for p in answer["pairs"]])}

    call = ask("interactions", service.pair(small.onnx, small.table, **small.metadata))
    compare(f"H statistics, 500 rows, {label}", (10, 50), service, [(call, h_values, h)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", help="a CSV file whose last numeric column is the target; default: generated")
    parser.add_argument("--only", default="", help="run the rows whose name has this text, or 'other' or 'cached'")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    table, target = numeric_table(arguments.table)
    workloads = catalogue(table, target)
    print(f"{hardware()}. {len(table):,} rows, {table.shape[1]} features. Times are milliseconds a request.")
    times = "effectd", "New feature", "First request", "Peers"
    heading("Work", *times, "Ratio", "Least / aim", "Worker peak MB", "Largest gap")
    with tempfile.TemporaryDirectory() as folder, Redis(folder) as redis:
        start = partial(Service, folder, redis_url=redis.url, workers=len(os.sched_getaffinity(0)))
        for name, (targets, build) in workloads.items():
            if arguments.only.lower() in name.lower():
                workload = build()
                with start() as service:
                    pdp_row(name, targets, service, workload)
        for label in ("XGBoost", "LightGBM") if arguments.only in ("", "other") else ():
            with start() as service:
                other_rows(label, service, workloads[f"{label} regressor"][1]())
        if arguments.only in ("", "cached"):
            cached.report(folder, redis)


if __name__ == "__main__":
    main()

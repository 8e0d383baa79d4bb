"""Comparisons, monotonicity, marginals and what-if against their peers: python -m benchmarks.decisions [--table FILE]

Every request is new to the service, which has answered one curve before.
"""

import argparse
import warnings
from functools import partial

import numpy as np
from model_diagnostics.calibration import compute_marginal
from xgboost import XGBRegressor

from benchmarks import peers
from benchmarks.measuring import Caller, best, hardware, heading, ms, once, row
from benchmarks.speed import ratio, start
from benchmarks.workloads import numeric_table, plain
from tests.support.processes import as_csv


def lines(predict, table, feature, grid):
    """[points, rows], by brute force."""
    rows, column = np.array(table, np.float32, order="C"), table.columns.get_loc(feature)
    for point in grid:
        rows[:, column] = point
        yield predict(rows)[:, 0]


def comparison(ask, table, predictors, baseline):
    seconds, answer = once(partial(ask, "comparisons", baseline_model=baseline))

    def row_shift(entry):
        new, old = (np.array(list(lines(own, table, entry["feature"], entry["grid"]))) for own in predictors)
        shares, moved = np.divide(entry["counts"], len(table)), (new - old).astype(float)
        return np.sqrt(shares @ ((moved - shares @ moved) ** 2).mean(axis=1))

    theirs, shifts = best(lambda: list(map(row_shift, answer["comparisons"])))
    gap = np.abs(np.subtract(shifts, [entry["row_shift"] for entry in answer["comparisons"]])).max()
    row("Comparison, all features", ms(seconds), f"oneDAL loop {ms(theirs)}", ratio(theirs / seconds, 50), f"{gap:.0e}")


def monotonicity(ask, workload, predict):
    table, splits = workload.table, workload.native.get_booster().trees_to_dataframe()

    def violating(feature):
        thresholds = splits.Split[splits.Feature == f"f{table.columns.get_loc(feature)}"]
        highest, fall = -np.inf, 0
        for line in lines(predict, table, feature, np.unique([table[feature].min(), *thresholds])):
            fall = np.maximum(fall, (highest := np.maximum(highest, line)) - line)
        return (fall > 0.1).sum()

    features = workload.features[:3]
    ours, answers = zip(
        *(once(partial(ask, "monotonicity", increasing=own, tolerance=0.1)) for own in features), strict=True
    )
    theirs, counts = zip(*(best(partial(violating, feature)) for feature in features), strict=True)
    gap = np.abs(np.subtract(counts, [answer["rules"][0]["rows_violating"] for answer in answers])).max()
    times = ms(np.mean(ours)), f"oneDAL loop {ms(np.mean(theirs))}", ratio(sum(theirs) / sum(ours), 50)
    row("Exact monotonicity, one feature", *times, f"{gap} rows")


def marginals(ask, table, target, predict):
    seconds, answer = once(partial(ask, "marginals", target="target"))
    rows = table.to_numpy(np.float32)

    def peer():
        predicted = predict(rows)[:, 0]
        options = {
            "predict_function": lambda own: predict(own)[:, 0],
            "n_bins": 10,
            "bin_method": "quantile",
            "n_max": None,
        }
        return [compute_marginal(target, predicted, rows, position, **options) for position in range(rows.shape[1])]

    theirs, frames = best(peer)
    fields = {"observed": "y_obs_mean", "predicted": "y_pred_mean", "pdp": "partial_dependence"}
    gaps = [
        max(np.abs(frame[column].to_numpy() - entry[field]).max() for field, column in fields.items())
        for frame, entry in zip(frames, answer["marginals"], strict=True)
        if frame["count"].to_list() == entry["counts"]
    ]
    gap = f"{max(gaps):.0e}, on the {len(gaps)} features with the same bands"
    row("Marginals, all features", ms(seconds), f"model-diagnostics {ms(theirs)}", ratio(theirs / seconds, 10), gap)


def whatif(ask, workload):
    curve = np.median([once(partial(ask, "effects", feature=feature))[0] for feature in workload.features[1:]])
    first, *later = (once(partial(ask, "whatif", rows=own))[0] for own in workload.table[:20].to_dict("records"))
    for name, seconds in ("the first row", first), ("each further row", np.median(later)):
        verdict = f"{seconds / curve:.2g} of its time ({'at most' if seconds <= 2 * curve else 'MISSED'} 2)"
        row(f"What-if, all features, {name}", ms(seconds), f"a new curve {ms(curve)}", verdict, "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", help="a CSV file whose last numeric column is the target; default: generated")
    parser.add_argument("--without", nargs="*", default=[], help="columns of that table to leave out")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    table, target = numeric_table(arguments.table, arguments.without)
    new, old = (
        plain(XGBRegressor(n_estimators=350, max_depth=6), table, target, train=rows) for rows in (None, 10_000)
    )
    predictors = peers.one_dal(new), peers.one_dal(old)
    print(f"{hardware()}. {len(table):,} rows, {table.shape[1]} features. Times are milliseconds a request.")
    heading("Work", "effectd", "Peer", "Ratio", "Largest gap")
    with start() as service:
        pair = new.register(service) | {"dataset": service.register("dataset", as_csv(table.assign(target=target)))}
        baseline, caller = old.register(service)["model"], Caller(service)

        def ask(route, **parameters):
            return caller(route, pair, **parameters)

        ask("effects", feature=new.features[0])
        whatif(ask, new)
        comparison(ask, table, predictors, baseline)
        monotonicity(ask, new, predictors[0])
        marginals(ask, table, target, predictors[0])


if __name__ == "__main__":
    main()

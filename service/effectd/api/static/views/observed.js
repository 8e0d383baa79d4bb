// Predictions against observed outcomes, by band of a column.

import { band, groupable, grouping, outcome, select } from "../controls.js";
import { hint, say } from "../dom.js";
import { withFigure } from "../figures.js";
import { bases, common, pick } from "../state.js";
import { warnings } from "../warnings.js";
import { count, point, short } from "../words.js";

/** The band that holds most of the error: its rows, or their weight, times the difference. */
function largestMiss({ feature, edges, grid, counts, weights, predicted, observed }) {
  const misses = grid.map((_, at) => (weights ?? counts)[at] * Math.abs(predicted[at] - observed[at]) || 0);
  const at = misses.indexOf(Math.max(...misses));
  if (!misses[at]) return "Predictions match the outcomes in every band.";
  const place = edges ? `${at ? "over" : "from"} ${point(edges[at])}, up to ${point(edges[at + 1])}` : point(grid[at]);
  return (
    `The miss that weighs most is where ${feature} is ${place}: the model predicts ${short(predicted[at], 4)}, ` +
    `and ${short(observed[at], 4)} was observed, in ${count(counts[at], "row")}.`
  );
}

async function build({ state }, work) {
  const own = pick(state, "target", "positive", "group_by", "confidence");
  const isOffScale = state.target && ["log", "logit"].includes(state.scale);
  const feature = state.column || state.feature;
  const asked = { ...common(state), ...own, feature, base: bases(state), ...(isOffScale && { scale: "" }) };
  const [{ marginals }, chart] = await withFigure("marginals", asked, work);
  return [
    !state.target && say("Choose the “Outcome” column, to see where predictions miss what happened."),
    state.target && state.scale !== "ratio" && marginals.length === 1 && say(largestMiss(marginals[0])),
    warnings(marginals),
    chart,
    isOffScale && hint("An outcome of 0 has no logarithm, so this chart is on the prediction's own scale."),
  ];
}

function controls(context) {
  const { state, dataset } = context;
  const columns = [["", "The chosen feature"], ...groupable(dataset).filter((name) => name !== state.feature)];
  return [outcome(context), select(state, "column", columns), grouping(context), band(context)];
}

export const observed = { title: "Observed", controls, build };

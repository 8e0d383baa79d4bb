// What has moved against a baseline model, a baseline dataset, or both.

import { result } from "../api.js";
import { band, baseline, method } from "../controls.js";
import { element, hint, say, table, wrappable } from "../dom.js";
import { downloads, figure } from "../figures.js";
import { bases, common, link, pick } from "../state.js";
import { warnings } from "../warnings.js";
import { short } from "../words.js";

export const BASELINE = ["baseline_model", "baseline_dataset", "max_shift"];
const UNIT = "standard deviations";

function finding({ comparisons: [largest], mean_shift: mean, passed }, state) {
  const verdict = `${passed ? "Passed: no" : "Failed: a"} shift is over ${state.max_shift}. `;
  return say(
    passed !== null && element("strong", { className: passed ? "passed" : "failed" }, verdict),
    largest.relative_shift
      ? `The effect of ${largest.feature} has shifted most, by ${short(largest.relative_shift, 2)} ${UNIT}.`
      : "No feature's effect has shifted.",
    mean ? ` The mean prediction has ${mean > 0 ? "risen" : "fallen"} by ${short(Math.abs(mean), 2)} ${UNIT}.` : "",
  );
}

function shifts(comparisons, { state, features }) {
  const hasPsi = comparisons.some((entry) => entry.psi !== null);
  const row = ({ feature, relative_shift: shift, psi }, index) => {
    const properties = { id: `shift-${index}`, ariaCurrent: feature === state.feature ? "true" : null };
    const className = state.max_shift && shift > Number(state.max_shift) ? "failed" : "";
    return [
      features.includes(feature) ? link({ feature }, properties, wrappable(feature)) : `${feature} (baseline only)`,
      element("span", { className }, shift === null ? "–" : short(shift, 2)),
      ...(hasPsi ? [psi === null ? "–" : short(psi, 2)] : []),
    ];
  };
  return table(
    ["Feature", "Shift of its effect", ...(hasPsi ? ["Shift of its data (PSI)"] : [])],
    comparisons.map(row),
  );
}

async function build(context, work) {
  const { state } = context;
  if (!state.baseline_model && !state.baseline_dataset) {
    return say("Choose a baseline model to see what retraining changed, or a baseline dataset to see what drifted.");
  }
  const asked = { ...common(state), ...pick(state, ...BASELINE, "method", "confidence"), base: bases(state) };
  const answer = await result("comparisons", asked, work);
  return [
    finding(answer, state),
    warnings(answer.comparisons.filter((entry) => entry.feature === state.feature)),
    await figure("comparisons", { ...asked, feature: state.feature }, work),
    element("h2", {}, "All features"),
    shifts(answer.comparisons, context),
    downloads("comparisons", asked),
    hint(
      "Shifts are in standard deviations of the baseline's predictions. On one dataset, a PDP's shift is measured " +
        "row by row, so it also sees a change that the average erases.",
    ),
  ];
}

export const comparison = {
  title: "Compare",
  controls: (context) => [baseline(context), method(context), band(context)],
  build,
};

// What the main panel shows. Each view gets the state, and gives elements.

import { element, percent, short } from "./dom.js";
import { figure, warnings } from "./figures.js";

const say = (text) => element("p", {}, text);
const hint = (text) => element("p", { className: "hint" }, text);

export const common = ({ model, dataset, output, sample_size }) => ({ model, dataset, output, sample_size });

async function effect(state, work) {
  const asked = { ...common(state), feature: state.feature, center: state.center, group_by: state.group_by };
  const [[lines, left], [local, right]] = await Promise.all(["ice", "ale"].map((method) => figure("effects", { ...asked, method }, work)));
  const [{ importance, heterogeneity }] = lines.effects;
  const overview = `The average effect is ${short(importance)} and rows disagree by ${short(heterogeneity.score)}, ` +
    `in the prediction's units: ${percent(heterogeneity.share)} of the effect differs from row to row.`;
  return [
    lines.effects.length === 1 && say(overview),
    ...warnings([...lines.effects, ...local.effects]),
    element("div", { className: "side-by-side" }, left, right),
    hint("Each thin line is one row, and the thick line is their average (PDP). ALE moves each row only a little, " +
      "so it stays reliable when features are correlated."),
  ];
}

async function regions(state, work) {
  const asked = { ...common(state), feature: state.feature, center: state.center, method: state.method === "ale" ? "ale" : "ice" };
  const [result, chart] = await figure("regions", asked, work);
  const names = new Set(result.regions.flatMap((region) => region.conditions.map((condition) => condition.feature)));
  const finding = names.size
    ? `The effect of ${state.feature} depends on ${[...names].join(" and ")}. Within these ${result.regions.length} regions, ` +
      `disagreement falls from ${short(result.heterogeneity_before)} to ${short(result.heterogeneity_after)}.`
    : "No simple rule on the other features explains much of the disagreement.";
  return [say(finding), ...warnings(result.regions.map((region) => region.effect)), chart];
}

async function interactions(state, work) {
  // H takes time in the square of the rows, so it keeps its own sample size.
  const [result, chart] = await figure("interactions", { ...common(state), sample_size: "" }, work);
  const partners = result.pairs.map((pair) => pair.features).find((pair) => pair.includes(state.feature)) ?? [];
  const other = state.other || [...partners, ...result.overall.map((row) => row.feature)].find((name) => name !== state.feature);
  if (!other) return [chart];
  const [joint, map] = await figure("surfaces", { ...common(state), feature: [state.feature, other], method: state.method, grid_size: 24 }, work);
  return [...warnings([result, ...joint.surfaces]), chart, map];
}

export const VIEWS = {
  effect: { title: "Effect", build: effect, controls: ["center", "group_by"] },
  regions: { title: "Why rows disagree", build: regions, controls: ["center", "method"] },
  interactions: { title: "Interactions", build: interactions, controls: ["other", "method"] },
};

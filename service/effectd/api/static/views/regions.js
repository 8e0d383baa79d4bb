// The regions of the data within which rows agree about a feature's effect.

import { result } from "../api.js";
import { band, method } from "../controls.js";
import { button, element, say, wrappable } from "../dom.js";
import { figure } from "../figures.js";
import { link } from "../state.js";
import { warnings } from "../warnings.js";
import { listed, short } from "../words.js";
import { anchoring, curve } from "./effect.js";

/** A region's conditions in full, to be copied or applied as the page's filter. */
function heading({ filter }, index, state) {
  if (!filter.length) return element("h3", {}, "All rows");
  const conditions = element("code", {}, wrappable(filter.join("\nand ")));
  const copy = ({ target }) => {
    getSelection().selectAllChildren(conditions);
    // Only a secure page has a clipboard. On any other, the text is left selected.
    navigator.clipboard?.writeText(filter.join("\n")).then(() => target.replaceChildren("Copied"));
  };
  const apply = link({ filter: [...new Set([...state.filter, ...filter])], view: "effect" }, {}, "Apply as filter");
  const title = element("h3", {}, `Region ${index + 1}`);
  return [element("div", { className: "region" }, title, button("Copy", copy), apply), conditions];
}

async function build({ state }, work) {
  const asked = { ...curve(state), method: state.method === "ale" ? "ale" : "ice" };
  const { regions, heterogeneity_before: before, heterogeneity_after: after } = await result("regions", asked, work);
  const names = new Set(regions.flatMap((region) => region.conditions.map((condition) => condition.feature)));
  const finding = names.size
    ? `The effect of ${state.feature} depends on ${listed(names)}. Within these ${regions.length} regions, ` +
      `disagreement falls from ${short(before)} to ${short(after)}.`
    : "No simple rule on the other features explains much of the disagreement.";
  const effects = regions.map((region, index) => ({ ...region.effect, group: names.size && `region ${index + 1}` }));
  const headings = regions.map((region, index) => heading(region, index, state));
  return [
    say(before ? finding : "Rows do not disagree."),
    warnings(effects, (own) => own.group, "region"),
    await figure("regions", asked, work, { headings }),
  ];
}

export const regions = {
  title: "Why rows disagree",
  controls: (context) => [method(context), band(context), anchoring(context)],
  build,
};

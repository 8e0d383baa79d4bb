// A feature's partners, its joint effect with one of them, and the interactions of the whole model.

import { method, select } from "../controls.js";
import { element, hint, say } from "../dom.js";
import { figure, sideBySide, withFigure } from "../figures.js";
import { bases, common } from "../state.js";
import { warnings } from "../warnings.js";
import { count, short } from "../words.js";

/** The features among which partners are sought, and among which all pairs are measured. */
const [MOST_PARTNERS, MOST_PAIRED] = [20, 5];

async function build({ state, features }, work) {
  if (features.length < 2) return say("A model of one feature has no interactions.");
  const { feature } = state;
  const [[own, partners], whole] = await Promise.all([
    withFigure("interactions", { ...common(state), feature, top: MOST_PARTNERS + 1 }, work, { from: 1 }),
    figure("interactions", { ...common(state), top: MOST_PAIRED }, work),
  ]);
  const [strongest] = own.pairs;
  const partner = strongest.features.find((name) => name !== feature);
  const pair = [feature, state.other || partner];
  const asked = { ...common(state), feature: pair, method: state.method, base: bases(state), grid_size: 24 };
  const [{ surfaces }, map] = await withFigure("surfaces", asked, work);
  const finding = strongest.strength
    ? `The strongest partner of ${feature} is ${partner}, with a strength of ${short(strongest.strength)}.`
    : `No other feature changes the effect of ${feature}.`;
  const tried = features.length > MOST_PARTNERS + 1 ? `the ${MOST_PARTNERS} that interact most` : "every other feature";
  return [
    say(finding),
    warnings([own, ...surfaces], () => null),
    sideBySide(partners, map),
    hint(
      `The bars pair it with ${tried}, on ${count(own.rows_used, "row")}. Their work grows with the square of “Rows”.`,
    ),
    element("h2", {}, "The whole model"),
    features.length > MOST_PAIRED && hint(`These pairs cover only the ${MOST_PAIRED} features that interact most.`),
    whole,
  ];
}

function controls(context) {
  const others = context.features.filter((name) => name !== context.state.feature);
  return [select(context.state, "other", [["", "Strongest partner"], ...others]), method(context)];
}

export const interactions = { title: "Interactions", controls, build };

// Rules on the direction of numeric features' effects, and the rows that break them.

import { result } from "../api.js";
import { element, hint, options, say, table, wrappable } from "../dom.js";
import { downloads, figure } from "../figures.js";
import { common, go, link, pick } from "../state.js";
import { warnings } from "../warnings.js";
import { count, percent, point, short } from "../words.js";

const DIRECTIONS = ["increasing", "decreasing"];

function ruleControl(state, feature, index) {
  const onchange = ({ target }) => {
    const listed = (own) => [...state[own].filter((name) => name !== feature), own === target.value && feature];
    go(Object.fromEntries(DIRECTIONS.map((own) => [own, listed(own)])));
  };
  const chosen = DIRECTIONS.find((own) => state[own].includes(feature));
  const properties = { id: `rule-${index}`, ariaLabel: `Rule for ${feature}`, onchange };
  return element("select", properties, options([["", "None"], ...DIRECTIONS], chosen));
}

function verdict({ passed, exact, direction, rows_used, rows_violating }) {
  const text = passed
    ? `Holds as ${direction}, ${exact ? "for all values" : "at the points tried"}`
    : `Fails as ${direction} in ${count(rows_violating, "row")} (${percent(rows_violating / rows_used)})`;
  return element("span", { className: passed ? "passed" : "failed" }, text);
}

function worstRow({ feature, direction, worst: [worst] }) {
  if (!worst) return "";
  const move = `${direction === "increasing" ? "falls" : "rises"} by ${short(Math.abs(worst.size))}`;
  const row = link({ view: "whatif", feature, row: worst.row_id, edits: "" }, {}, `Row ${worst.row_id}`);
  return [row, ` ${move} between ${point(worst.from)} and ${point(worst.to)}`];
}

async function build({ state, summary }, work) {
  const numeric = summary.filter((row) => row.kind === "numeric").map((row) => row.feature);
  if (!numeric.length) return say("The model has no numeric feature, so no effect has a direction.");
  const asked = { ...common(state), ...pick(state, ...DIRECTIONS) };
  const { rules } = await result("monotonicity", asked, work);
  const rows = numeric.map((feature, index) => {
    const rule = rules.find((own) => own.feature === feature);
    return [
      link(
        { feature },
        { id: `ruled-${index}`, ariaCurrent: feature === state.feature ? "true" : null },
        wrappable(feature),
      ),
      ruleControl(state, feature, index),
      rule ? verdict(rule) : "Not tried",
      rule && worstRow(rule),
    ];
  });
  const broken = rules.find((rule) => rule.feature === state.feature && !rule.passed);
  const ownRule = broken && { ...common(state), [broken.direction]: state.feature };
  const held = `${rules.filter((rule) => rule.passed).length} of ${rules.length}`;
  const hasRules = DIRECTIONS.some((own) => state[own].length);
  return [
    say(hasRules ? `Rules that hold in every row: ${held}.` : `Numeric features that move every row one way: ${held}.`),
    warnings(rules),
    table(["Feature", "Rule", "Verdict", "Worst row"], rows),
    downloads("monotonicity", asked),
    hint("Until you set a rule, each feature is tried in the overall direction of its PDP."),
    broken && (await figure("monotonicity", ownRule, work, { from: 1 })),
  ];
}

export const monotonicity = { title: "Monotonicity", controls: () => [], build };

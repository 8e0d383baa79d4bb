// The features, most influential first, each a link to its views.

import { byId, element, fill, wrappable } from "./dom.js";
import { downloads } from "./figures.js";
import { common, link, switchTo } from "./state.js";
import { short } from "./words.js";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const brief = (number) => (number < 1000 ? short(number) : COMPACT.format(number));

/** `rows` are the summary's `features`. */
export function showRanking(rows, state) {
  const longest = Math.max(...rows.flatMap((row) => [row.importance, row.heterogeneity.score])) || 1;
  const bar = (kind, value) => {
    const made = element("span", { className: `bar ${kind}` });
    made.style.width = `${(100 * value) / longest}%`;
    return made;
  };
  const item = ({ feature, importance, heterogeneity: { score } }, index) => {
    const numbers = element("span", { className: "hint" }, `${brief(importance)} · ${brief(score)}`);
    const heading = element("span", { className: "line" }, element("span", {}, wrappable(feature)), numbers);
    const properties = { id: `feature-${index}`, ariaCurrent: feature === state.feature ? "true" : null };
    const bars = [bar("importance", importance), bar("score", score)];
    return element("li", {}, link(switchTo("feature", feature), properties, heading, bars));
  };
  const list = byId("ranking");
  fill(list, rows.map(item));
  fill(byId("ranking-downloads"), downloads("summary", common(state)));
  const { offsetTop, offsetHeight } = list.querySelector("[aria-current]");
  list.scrollTop = Math.min(offsetTop, Math.max(list.scrollTop, offsetTop + offsetHeight - list.clientHeight));
}

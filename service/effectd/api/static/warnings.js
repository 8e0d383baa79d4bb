// The warnings of an answer's entries, in little space.

import { element } from "./dom.js";
import { count, listed, prose } from "./words.js";

/** The weightiest warnings, in order. Their own texts speak of the API, so these speak of the page. */
const PLAIN_WORDS = {
  average_hides_effect:
    "Rows respond in opposite directions, so the average hides much of the effect. See “Why rows disagree”.",
  correlated_feature:
    "Other features largely determine this one, so the PDP scores combinations that do not occur. Trust ALE.",
  sparse_data: "Part of a curve rests on under 10 rows, so it may be noisy there.",
};

/** Shows the first warning, and the rest on request. Each names the groups that it holds for. */
export function warnings(entries, groupOf = (entry) => entry.group, noun = "group") {
  const groups = new Map(Object.values(PLAIN_WORDS).map((text) => [text, new Set()]));
  for (const entry of entries) {
    for (const { code, detail } of entry.warnings ?? []) {
      const text = PLAIN_WORDS[code] ?? detail;
      groups.set(text, (groups.get(text) ?? new Set()).add(groupOf(entry)));
    }
  }
  const all = new Set(entries.map(groupOf));
  const place = (own) => {
    const names = [...own].filter(Boolean);
    if (own.size > 1 && own.size === all.size) return `In every ${noun}: `;
    return names.length ? `In ${listed(names)}: ` : "";
  };
  const [first, ...rest] = [...groups].filter(([, own]) => own.size).map(([text, own]) => [place(own), prose(text)]);
  if (!first) return null;
  const others = rest.map((text) => element("p", {}, text));
  const more =
    rest.length > 0 && element("details", {}, element("summary", {}, count(rest.length, "more warning")), others);
  return element("div", { className: "warning" }, first, more);
}

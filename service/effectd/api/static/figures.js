// Charts, as the service draws them, each with its API call and downloads.

import { address, analyse, hasKey } from "./api.js";
import { element, problem, prose } from "./dom.js";

const SMALLEST_SCALE = 0.7;

async function download(route, parameters, format) {
  const blob = await (await analyse(route, { ...parameters, format })).blob();
  const link = element("a", { href: URL.createObjectURL(blob), download: `${route}.${format}` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function takeAway(route, parameters) {
  // The query is percent-encoded, so it holds no quote that could end the shell's.
  const call = `curl ${hasKey() ? '-H "Authorization: Bearer $EFFECTD_KEY" ' : ""}'${new URL(address(route, parameters), location)}'`;
  const footer = element("div", { className: "take-away" });
  const buttons = ["png", "svg", "csv"].map((format) => {
    const onclick = () => download(route, parameters, format).catch((error) => footer.append(problem(error)));
    return element("button", { type: "button", ariaLabel: `Download ${format.toUpperCase()}`, onclick }, format.toUpperCase());
  });
  footer.append(...buttons, element("details", {}, element("summary", {}, "API call"), element("pre", {}, call)));
  return footer;
}

/** The result, and its chart as an element. */
export async function figure(route, parameters, work) {
  const result = await (await analyse(route, parameters, work)).json();
  const text = await (await analyse(route, { ...parameters, format: "svg" }, work)).text();
  const svg = document.adoptNode(new DOMParser().parseFromString(text, "image/svg+xml").documentElement);
  for (const mark of svg.querySelectorAll(".role-mark [aria-label]")) {
    const tooltip = document.createElementNS(svg.namespaceURI, "title");
    tooltip.textContent = mark.getAttribute("aria-label");
    mark.append(tooltip);
  }
  // A wide chart scrolls before it shrinks too far to read.
  svg.style.minWidth = `${SMALLEST_SCALE * svg.getAttribute("width")}px`;
  const frame = element("div", { className: "chart", tabIndex: 0 }, svg);
  return [result, element("figure", {}, frame, takeAway(route, parameters))];
}

const PLAIN_WORDS = {
  sparse_data: "Part of a curve rests on under 10 rows, so it may be noisy there.",
  average_hides_effect: "Rows respond in opposite directions, so the average curve hides much of the effect. Open “Why rows disagree”.",
};

export function warnings(entries) {
  const texts = entries.flatMap((entry) => entry.warnings).map((warning) => PLAIN_WORDS[warning.code] ?? warning.detail);
  return [...new Set(texts)].map((text) => element("p", { className: "warning" }, prose(text)));
}

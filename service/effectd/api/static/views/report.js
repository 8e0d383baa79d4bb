// The review document, with the page's settings.

import { baseline, input, outcome } from "../controls.js";
import { element, say } from "../dom.js";
import { apiCall, downloadButton } from "../figures.js";
import { common, link, pick } from "../state.js";
import { listed } from "../words.js";
import { BASELINE } from "./comparison.js";

async function build({ state }) {
  const own = pick(state, "top", "target", "positive", "base", "increasing", "decreasing", ...BASELINE);
  const asked = { ...common(state), ...own };
  const rules = ["increasing", "decreasing"].flatMap((way) => state[way].map((feature) => `${feature} ${way}`));
  const parts = [
    "Findings in plain sentences, the ranking, and the leading features' charts.",
    state.base.length > 0 && `Curves relative to ${listed(state.base)}.`,
    state.target ? `Predictions against ${state.target}.` : "Choose an “Outcome” to add where predictions miss it.",
    rules.length
      ? `The rules ${listed(rules)}.`
      : ["Set rules under ", link({ view: "monotonicity" }, {}, "Monotonicity"), " to add their verdicts."],
    state.baseline_model || state.baseline_dataset
      ? "What moved against the baseline."
      : "Choose a baseline to add what moved.",
  ];
  const status = element("div", { role: "status" });
  return [
    say("One file for a review of the whole model, with the settings above. It opens offline."),
    element(
      "ul",
      {},
      parts.filter(Boolean).map((part) => element("li", {}, part)),
    ),
    element(
      "div",
      { className: "downloads large" },
      downloadButton("Report (HTML)", "reports", { ...asked, format: "html" }, status),
      downloadButton("Workbook (XLSX)", "reports", { ...asked, format: "xlsx" }, status),
      apiCall("reports", asked),
      status,
    ),
  ];
}

export const report = {
  title: "Report",
  isForAllFeatures: true,
  controls: (context) => [
    input(context.state, "top", { type: "number", min: 1, placeholder: "10" }),
    outcome(context),
    baseline(context),
  ],
  build,
};

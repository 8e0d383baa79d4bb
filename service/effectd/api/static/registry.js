// The lists of models and datasets, where each can be chosen or removed.

import { button, byId, confirmed, element, fill, hint, table, wrappable } from "./dom.js";
import { entries, KINDS, remove, titleOf } from "./entries.js";
import { load } from "./loading.js";
import { go, link, switchTo } from "./state.js";
import { count, date, prose } from "./words.js";

const FORMATS = { onnx: "ONNX", xgboost: "XGBoost", lightgbm: "LightGBM", catboost: "CatBoost" };

function verification({ verified, format }) {
  if (!verified) return "Not verified";
  return format === "onnx" ? "Verified against a sample" : "Verified: the library's own file";
}

/** What an entry holds, in a sentence. */
export const contents = (entry) =>
  entry.features
    ? `${FORMATS[entry.format]}, ${count(entry.features.length, "feature")}. ${verification(entry)}.`
    : `${count(entry.rows, "row")}, ${count(entry.columns.length, "column")}.`;

function details(entry) {
  const isSet = (value) => value !== null && (typeof value !== "object" || Object.keys(value).length > 0);
  const settings = Object.entries(entry.metadata).filter(([, value]) => isSet(value));
  const facts = [
    `Id: ${entry.id}`,
    `${entry.features ? "Features" : "Columns"}: ${(entry.features ?? entry.columns).map((own) => own.name).join(", ")}`,
    entry.outputs ? `Outputs: ${entry.outputs.join(", ")}` : entry.notes,
    settings.map(([name, value]) => `\`${name}\`: ${JSON.stringify(value)}`),
  ];
  const lines = facts.flat().map((fact) => hint(prose(fact)));
  return element("details", {}, element("summary", {}, contents(entry)), lines);
}

function row(kind, entry, state) {
  const title = titleOf(entry);
  const isChosen = [entry.id, ...entry.names].includes(state[kind]);
  const status = element("div");
  const drop = async () => {
    if (!(await confirmed(`Remove the ${kind} “${title}” for everyone? This cannot be undone.`, "Remove"))) return;
    load(status, async () => {
      await remove(kind, entry);
      go({ ...(isChosen && switchTo(kind, "")), view: "registry" });
    });
  };
  const uploaded = element("div", { className: "hint" }, date(entry.created_at));
  const changes = { ...switchTo(kind, entry.names[0] ?? entry.id), view: "" };
  return [
    [link(changes, { ariaCurrent: isChosen ? "true" : null }, wrappable(title)), entry.names.length > 0 && uploaded],
    details(entry),
    [button("Remove", drop, { ariaLabel: `Remove the ${kind} ${title}` }), status],
  ];
}

export function showRegistry(state) {
  for (const kind of KINDS) {
    const rows = entries[kind].map((entry) => row(kind, entry, state));
    fill(byId(`${kind}-list`), rows.length ? table(["Name", "Contents", ""], rows) : hint("None yet."));
  }
}

// The two upload forms.

import { send } from "./api.js";
import { byId, element, load } from "./dom.js";

const namesField = () => byId("upload-model").elements.feature_names;

/** One name a line, or a pasted Python or JSON list. */
function readNames(text) {
  if (text.trim().startsWith("[")) return [...text.matchAll(/'([^']*)'|"([^"]*)"/g)].map((found) => found[1] ?? found[2]);
  return text.split(text.includes("\n") ? "\n" : ",").map((name) => name.trim()).filter(Boolean);
}

function readForm(form) {
  const body = new FormData(form);
  let metadata;
  try {
    metadata = JSON.parse(body.get("metadata").trim() || "{}");
  } catch (error) {
    throw new Error(`The metadata is not valid JSON: ${error.message}`);
  }
  const names = readNames(body.get("feature_names") ?? "");
  body.set("metadata", JSON.stringify({ ...metadata, ...(names.length && { feature_names: names }) }));
  body.delete("feature_names");
  if (!body.get("external_data")?.name) body.delete("external_data");
  return body;
}

export function offerColumns(columns) {
  const add = (name) => (namesField().value = `${[...new Set([...readNames(namesField().value), name])].join("\n")}\n`);
  byId("column-choices").replaceChildren(...columns.map((name) => element("button", { type: "button", onclick: () => add(name) }, name)));
}

export function watchUploads(onUploaded) {
  for (const kind of ["dataset", "model"]) {
    const form = byId(`upload-${kind}`);
    form.elements.file.onchange = ({ target }) => (form.elements.name.value = target.files[0]?.name.replace(/\..*$/, "") ?? "");
    form.onsubmit = (event) => {
      event.preventDefault();
      load(form.querySelector(".outcome"), async () => {
        const entry = await (await send(`v1/${kind}s`, { method: "POST", body: readForm(form) })).json();
        await onUploaded(kind, entry.name);
        const about = kind === "model" ? `${entry.features.length} features, ${entry.verified ? "verified" : "not verified"}.` : `${entry.rows.toLocaleString("en")} rows. ${entry.notes.join(" ")}`;
        return element("p", { className: "hint" }, `Uploaded: ${about}`);
      });
    };
  }
}

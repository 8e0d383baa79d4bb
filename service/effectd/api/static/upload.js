// The two upload forms.

import { send } from "./api.js";
import { button, byId, confirmed, element, fill, hint, options, say } from "./dom.js";
import { find } from "./entries.js";
import { load } from "./loading.js";
import { readNames } from "./names.js";
import { contents } from "./registry.js";
import { go, link, switchTo } from "./state.js";
import { UPLOAD_FIELDS } from "./upload-fields.js";
import { count, date, listed, problem, prose } from "./words.js";

const READERS = { names: readNames, json: JSON.parse, number: Number };

function controlFor({ type, choices }) {
  if (choices) return element("select", {}, options([["", "Automatic"], ...choices]));
  if (type === "names" || type === "json") return element("textarea", { rows: 2, spellcheck: false });
  return element("input", type === "files" ? { type: "file", multiple: true } : { type, autocomplete: "off" });
}

/** Pasted names as they are read, so that a misreading is seen before it is uploaded. */
function readBack(text) {
  try {
    const items = readNames(text).map((name) => element("li", {}, name));
    return items.length > 0 && [`Read as ${count(items.length, "name")}:`, element("ol", {}, items)];
  } catch (error) {
    return problem(error);
  }
}

function fieldElement(kind, field) {
  const id = `${kind}-${field.name}`;
  const control = Object.assign(controlFor(field), { id, name: field.name, placeholder: field.example ?? "" });
  control.required = field.main && !field.isMetadata;
  control.setAttribute("aria-describedby", `${id}-help`);
  const names = element("output");
  if (field.type === "names") control.oninput = () => fill(names, readBack(control.value));
  const help = element("div", { id: `${id}-help`, className: "hint" }, field.help, names);
  return element("div", { className: "field" }, element("label", { htmlFor: id }, field.label), control, help);
}

/** A browser refuses to read a file that has changed since it was chosen, and reports that as a network failure. */
async function checkUnchanged(file, control) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    control.value = "";
    throw new Error(`“${file.name}” has changed or moved since you chose it. Choose it again.`);
  }
}

async function readForm(form, fields) {
  const [body, metadata] = [new FormData(), {}];
  for (const { name, label, type, isMetadata } of fields) {
    const control = form.elements[name];
    for (const file of control.files ?? []) {
      await checkUnchanged(file, control);
      body.append(name, file);
    }
    if (control.files || !control.value) continue;
    try {
      if (isMetadata) metadata[name] = (READERS[type] ?? String)(control.value);
      else body.set(name, control.value.trim());
    } catch (error) {
      throw new Error(`“${label}” cannot be read. ${error.message}`);
    }
  }
  body.set("metadata", JSON.stringify(metadata));
  return body;
}

async function upload(kind, form) {
  const body = await readForm(form, UPLOAD_FIELDS[kind]);
  const name = body.get("name");
  const earlier = await find(kind, name);
  if (earlier) {
    const question = `The ${kind} “${name}” was uploaded on ${date(earlier.created_at)}. Replace it? It stays as an earlier version.`;
    if (!(await confirmed(question, "Replace"))) return hint("Nothing was uploaded. Choose another name.");
  }
  const entry = await (await send(`v1/${kind}s`, { method: "POST", body })).json();
  // Nothing that described this file may reach the next one.
  form.reset();
  if (!byId("registry").hidden) go({ ...switchTo(kind, name), view: "registry" });
  const notes = (entry.notes ?? []).map((note) => hint(prose(note)));
  return [say(`Uploaded “${name}”: ${contents(entry)} `, link({ view: "" }, {}, "Explore it")), notes];
}

/** Offers a dataset's columns as buttons that add to the model's feature names. */
export function offerColumns(dataset) {
  const field = byId("model-feature_names");
  const add = (name) => {
    field.value = JSON.stringify([...new Set([...readNames(field.value), name])]);
    field.dispatchEvent(new Event("input"));
  };
  const chips = dataset?.columns.map(({ name }) => button(name, () => add(name), { className: "chip" }));
  const summary = element("summary", {}, "Or press the dataset's columns, in the order of training");
  fill(byId("column-choices"), chips && element("details", {}, summary, element("div", { className: "chips" }, chips)));
}

export function buildUploadForm(kind) {
  const form = byId(`upload-${kind}`);
  const main = UPLOAD_FIELDS[kind].filter((field) => field.main);
  const further = UPLOAD_FIELDS[kind].filter((field) => !field.main);
  const elements = (fields) => fields.map((field) => fieldElement(kind, field));
  const inUse = element("output");
  const more = element("details", {}, element("summary", {}, "More settings (metadata) ", inUse), elements(further));
  const status = element("div", { role: "status" });
  const columns = kind === "model" ? element("div", { id: "column-choices" }) : "";
  form.append(...elements(main), columns, more, element("button", { className: "primary" }, `Upload ${kind}`), status);

  const { file, name } = form.elements;
  let suggested = "";
  file.onchange = () => {
    const isTyped = name.value && name.value !== suggested;
    suggested = file.files[0]?.name.replace(/(\.[a-z]\w*){1,2}$/i, "") ?? "";
    if (!isTyped) name.value = suggested;
  };
  // Settings that are folded away still say that they are in use.
  form.oninput = () => {
    const labels = further.filter((field) => form.elements[field.name].value).map((field) => field.label);
    fill(inUse, labels.length > 0 && `· in use: ${listed(labels)}`);
  };
  form.onreset = () => {
    for (const output of form.querySelectorAll("output")) fill(output);
  };
  const openAtFault = (error) => {
    const named = error.message.match(/`(\w+)/)?.[1];
    more.open ||= further.some((field) => field.name === named);
    throw error;
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (status.ariaBusy === "true") return;
    await load(status, () => upload(kind, form).catch(openAtFault));
    status.scrollIntoView({ block: "nearest" });
  };
}

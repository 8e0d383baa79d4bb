// One row of the dataset, which the user edits, with its prediction and its curves.

import { address, json, result } from "../api.js";
import { input } from "../controls.js";
import { button, element, fill, hint, options, say, wrappable } from "../dom.js";
import { figure } from "../figures.js";
import { load } from "../loading.js";
import { go, pick, settle } from "../state.js";
import { warnings } from "../warnings.js";
import { point, short } from "../words.js";

const MOST_CURVES = 4;
const SCALES = { log: "log of the ", logit: "logit of the " };

/** The field for one of a row's values. `onEdit` gets the new value, or undefined once it is the row's `own` again. */
function field({ id, name, own, current, levels }, onEdit) {
  const text = (value) => String(value ?? "");
  const control = levels
    ? element("select", { id }, options([["", "missing"], ...levels], text(current)))
    : element("input", { id, value: text(current), type: "number", step: "any", placeholder: "missing" });
  const isEdited = () => control.value !== text(own);
  const former = element("div", { className: "hint" });
  const showFormer = () => fill(former, isEdited() && `was ${point(own)}`);
  showFormer();
  control.onchange = () => {
    if (!control.reportValidity()) return;
    const typed = control.value === "" ? null : levels ? control.value : Number(control.value);
    showFormer();
    onEdit(isEdited() ? typed : undefined);
  };
  return element("div", { className: "field" }, element("label", { htmlFor: id }, wrappable(name)), control, former);
}

async function outcome({ state, model }, original, edits, work) {
  const asked = { ...pick(state, "model", "dataset", "output", "scale", "filter"), rows: [{ ...original, ...edits }] };
  const isEdited = Object.keys(edits).length > 0;
  const [now, before] = await Promise.all([
    result("whatif", asked, work),
    // The row as it stands may lack a value that the model needs.
    isEdited && result("whatif", { ...asked, rows: [original], feature: state.feature }, work).catch(() => null),
  ]);
  const [value, earlier] = [now, before].map((answer) => answer?.predictions?.[0].value);
  const output = state.output ? ` for ${model.classifier ? "class " : ""}${state.output}` : "";
  const change = value - earlier;
  const feature = [...new Set([state.feature, ...now.profiles.map((profile) => profile.feature)])].slice(
    0,
    MOST_CURVES,
  );
  return [
    say(
      `The ${SCALES[state.scale] ?? ""}prediction${output} is `,
      element("strong", { id: "prediction" }, short(value, 4)),
      before ? `. Your edits moved it by ${change > 0 ? "+" : ""}${short(change)}, from ${short(earlier, 4)}. ` : ". ",
      isEdited && button("Undo the edits", () => go({ edits: "" })),
    ),
    warnings([now]),
    await figure("whatif", { ...asked, feature }, work),
    hint(`Each curve changes one feature of this row: ${state.feature}, and those that can move its prediction most.`),
  ];
}

/** A row to start from, for a key that may not read the dataset's own. */
const inventedRow = (features) =>
  Object.fromEntries(features.map(({ feature, levels, min }) => [feature, levels ? levels[0] : min]));

async function build(context) {
  const { state } = context;
  const pair = pick(state, "model", "dataset");
  const features = await json(address("features", pair));
  const stored = await json(address("rows", { ...pair, row: state.row || 0 })).catch((error) => {
    if (error.code !== "read_only_key") throw error;
  });
  const original = stored ?? inventedRow(features);
  // The state's `edits` is a JSON object of the values that differ from the row's own.
  let edits = JSON.parse(state.edits || "{}");
  const results = element("div", { className: "results" });
  const update = () => load(results, (work) => outcome(context, original, edits, work));
  // An edit leaves the fields in place, as the user may be typing in the next.
  const edit = (name, value) => {
    edits = Object.fromEntries(Object.entries({ ...edits, [name]: value }).filter(([, own]) => own !== undefined));
    settle({ edits: Object.keys(edits).length > 0 && JSON.stringify(edits) });
    update();
  };
  const fields = Object.entries({ ...original, ...edits }).map(([name, current], index) => {
    const { levels } = features.find((own) => own.feature === name) ?? {};
    return field({ id: `value-${index}`, name, own: original[name], current, levels }, (value) => edit(name, value));
  });
  await update();
  const caveat = !stored && hint("Your key may not read the dataset's rows, so this one starts at the lowest values.");
  return [caveat, element("div", { className: "row-editor" }, fields), results];
}

function controls({ state, dataset }) {
  const choose = (row) => go({ row, edits: "" });
  const onchange = ({ target }) => target.reportValidity() && choose(target.value);
  return [
    input(state, "row", { type: "number", min: 0, max: dataset.rows - 1, value: state.row || 0, onchange }),
    button("Another at random", () => choose(Math.floor(Math.random() * dataset.rows)), { id: "random-row" }),
  ];
}

export const whatif = { title: "What if", controls, build };

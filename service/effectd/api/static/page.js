// The page. All that it shows follows from the URL's query.

import { analyse, listAll } from "./api.js";
import { byId, element, fillSelect, load, short } from "./dom.js";
import { takeAway } from "./figures.js";
import { offerColumns, watchUploads } from "./upload.js";
import { VIEWS, common } from "./views.js";

const SETTINGS = ["output", "center", "group_by", "other", "method", "sample_size"];
const FORGOTTEN = { feature: "", output: "", group_by: "", other: "" };
const MOST_GROUPS = 30;
const uploaded = {};
let registry = null;
let ranked = { key: "" };

const readState = () => Object.fromEntries(new URLSearchParams(location.search));
const urlWith = (changes) => `?${new URLSearchParams(Object.entries({ ...readState(), ...changes }).filter(([, value]) => value))}`;

function go(changes) {
  history.pushState(null, "", urlWith(changes));
  return show();
}

function link(id, changes, isCurrent, ...children) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    // Links are made anew for each state, so focus is put back by hand.
    go(changes).then(() => byId("feature" in changes ? "feature-title" : id).focus());
  };
  return element("a", { id, href: urlWith(changes), ariaCurrent: isCurrent ? "page" : null, onclick }, ...children);
}

function toggleUpload(isOpen) {
  byId("upload").hidden = !isOpen;
  byId("toggle-upload").ariaExpanded = String(isOpen);
}

/** Fills the drop-down of models or datasets, and gives the chosen entry. */
function choose(kind, state) {
  const entries = registry[kind];
  const references = entries.flatMap((entry) => (entry.names.length ? entry.names : [entry.id])).sort();
  state[kind] ||= references.length === 1 && !readState().model && !readState().dataset ? references[0] : "";
  fillSelect(byId(kind), [["", "Choose…"], ...new Set([...references, state[kind]].filter(Boolean))], state[kind]);
  return entries.find((entry) => entry.id === state[kind] || entry.names.includes(state[kind]));
}

function showRanking(rows, state) {
  const longest = Math.max(...rows.flatMap((row) => [row.importance, row.heterogeneity.score])) || 1;
  const bar = (kind, value) => {
    const made = element("span", { className: `bar ${kind}`, title: short(value) });
    made.style.width = `${(100 * value) / longest}%`;
    return made;
  };
  const items = rows.map((row, index) => {
    const numbers = element("span", { className: "hint" }, `${short(row.importance)} · ${short(row.heterogeneity.score)}`);
    const heading = element("span", { className: "line" }, element("span", { className: "name" }, row.feature), numbers);
    const bars = [bar("importance", row.importance), bar("score", row.heterogeneity.score)];
    return element("li", {}, link(`feature-${index}`, { feature: row.feature, other: "" }, row.feature === state.feature, heading, ...bars));
  });
  byId("ranking").replaceChildren(element("ol", {}, items), takeAway("summary", common(state)));
}

function showControls(state, view, model, dataset, features) {
  const groupable = dataset.columns.filter((column) => column.kind === "number" || column.distinct <= MOST_GROUPS);
  const choices = {
    output: model.outputs,
    center: [["", "Default"], ["none", "None"], ["start", "Start at 0"], ["mean", "Mean at 0"]],
    group_by: [["", "Nothing"], ...groupable.map((column) => column.name)],
    other: [["", "Strongest partner"], ...features.filter((name) => name !== state.feature)],
    method: [["", "PDP"], ["ale", "ALE"]],
    sample_size: [["", "Up to 10,000"], ["1000", "Up to 1,000"], ["all", "All"]],
  };
  const shown = [...view.controls, model.outputs.length > 1 && "output", dataset.rows > 1000 && "sample_size"];
  for (const name of SETTINGS) {
    fillSelect(byId(name), choices[name], state[name] ?? "");
    byId(name).parentElement.hidden = !shown.includes(name);
  }
  byId("tabs").replaceChildren(...Object.entries(VIEWS).map(([name, own]) => link(`tab-${name}`, { view: name }, own === view, own.title)));
  byId("feature-title").textContent = state.feature;
  document.title = `${state.feature} · effectd`;
}

function show() {
  return load(byId("notice"), async (work) => {
    const state = readState();
    if (!registry) {
      const [model, dataset] = await Promise.all([listAll("models"), listAll("datasets")]);
      registry = { model, dataset };
    }
    const [model, dataset] = [choose("model", state), choose("dataset", state)];
    offerColumns(dataset?.columns.map((column) => column.name) ?? []);
    if (!registry.model.length || !registry.dataset.length) toggleUpload(true);
    if (model?.outputs.length > 1) state.output ||= model.outputs[model.classifier && model.outputs.length === 2 ? 1 : 0];

    const key = JSON.stringify([model?.id, dataset?.id, common(state)]);
    if (key !== ranked.key) {
      byId("work").hidden = byId("work").hidden || ranked.pair !== `${model?.id} ${dataset?.id}`;
      ranked = { key: "" };
      if (!state.model || !state.dataset) return element("p", {}, `Choose or upload ${state.model ? "a dataset" : state.dataset ? "a model" : "a model and a dataset"}, to see how predictions depend on each feature.`);
      const { features } = await (await analyse("summary", common(state), work)).json();
      if (work.isStale()) return [];
      ranked = { key, features, pair: `${model?.id} ${dataset?.id}` };
    }
    if (!model || !dataset) throw new Error("The registry has changed. Reload the page.");
    state.feature ||= ranked.features[0].feature;
    history.replaceState(null, "", urlWith({ model: state.model, dataset: state.dataset, feature: state.feature }));
    const view = Object.hasOwn(VIEWS, state.view) ? VIEWS[state.view] : VIEWS.effect;
    showRanking(ranked.features, state);
    showControls(state, view, model, dataset, ranked.features.map((row) => row.feature));
    byId("work").hidden = false;
    load(byId("view"), (own) => view.build(state, own));
    return [];
  });
}

for (const name of SETTINGS) byId(name).onchange = ({ target }) => go({ [name]: target.value });
for (const name of ["model", "dataset"]) byId(name).onchange = ({ target }) => go({ ...FORGOTTEN, [name]: target.value });
byId("toggle-upload").onclick = () => toggleUpload(byId("upload").hidden);
watchUploads(async (kind, name) => {
  registry = null;
  // A model from before this visit is unlikely to fit a new dataset.
  uploaded[kind] = name;
  const dataset = uploaded.dataset ?? byId("dataset").value;
  await go({ ...FORGOTTEN, model: uploaded.model, dataset });
  if (kind === "model" && !byId("work").hidden) toggleUpload(false);
});
addEventListener("popstate", show);
show();

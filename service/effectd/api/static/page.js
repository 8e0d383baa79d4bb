// The page. All that it shows follows from its address.

import { result } from "./api.js";
import { sharedControls } from "./controls.js";
import { byId, fill, options, say } from "./dom.js";
import { choices, entries, find, KINDS, refresh } from "./entries.js";
import { watchKeyButtons } from "./keys.js";
import { load } from "./loading.js";
import { showRanking } from "./ranking.js";
import { showRegistry } from "./registry.js";
import { common, go, link, readState, settle, switchTo } from "./state.js";
import { buildUploadForm, offerColumns } from "./upload.js";
import { VIEWS } from "./views/index.js";

/** The summary that the ranking shows, with the `ids` and the `key` that it was made for. */
let ranked = {};

const chosenEntries = (state) => Promise.all(KINDS.map((kind) => find(kind, state[kind])));
const idsOf = (chosen) => chosen.map((entry) => entry?.id).join();

function showOnly(...shown) {
  for (const id of ["registry", "settings", "work"]) byId(id).hidden = !shown.includes(id);
}

function showHeader(state, isRegistry) {
  for (const kind of KINDS) fill(byId(kind), options([["", "Choose…"], ...choices(kind, state[kind])], state[kind]));
  const place = (id, text, view, isCurrent) => link({ view }, { id, ariaCurrent: isCurrent ? "page" : null }, text);
  fill(
    byId("places"),
    place("to-explore", "Explore", isRegistry ? "" : state.view, !isRegistry),
    place("to-registry", "Models and datasets", "registry", isRegistry),
  );
}

function showView(context) {
  const { state, summary, features } = context;
  const view = Object.hasOwn(VIEWS, state.view) ? VIEWS[state.view] : VIEWS.effect;
  const tab = ([name, own]) =>
    link({ view: name }, { id: `tab-${name}`, ariaCurrent: own === view ? "page" : null }, own.title);
  showRanking(summary, state);
  fill(byId("tabs"), Object.entries(VIEWS).map(tab));
  fill(byId("feature"), options(features, state.feature));
  byId("feature").hidden = Boolean(view.isForAllFeatures);
  fill(byId("controls"), view.controls(context));
  document.title = `${state.feature} · ${view.title} · effectd`;
  load(byId("view"), (work) => view.build(context, work));
}

async function explore(state, [model, dataset], work) {
  if (model.outputs.length > 1) state.output ||= model.outputs[model.classifier && model.outputs.length === 2 ? 1 : 0];
  fill(byId("shared-controls"), sharedControls({ state, model, dataset }));
  byId("settings-count").textContent = state.filter.length ? `(filtered: ${state.filter.join(", ")})` : "";
  const ids = idsOf([model, dataset]);
  const key = JSON.stringify([ids, common(state)]);
  if (key !== ranked.key) {
    // Results for a replaced file, or for settings that are now refused, must not pass for these.
    const hideResults = () => {
      showOnly("settings");
      fill(byId("view"));
    };
    if (ids !== ranked.ids || byId("work").hidden) hideResults();
    const { features } = await result("summary", common(state), work).catch((error) => {
      if (!work.isStale()) hideResults();
      throw error;
    });
    if (work.isStale()) return;
    ranked = { ids, key, summary: features };
  }
  const features = ranked.summary.map((row) => row.feature);
  if (!features.includes(state.feature)) state.feature = features[0];
  settle({ feature: state.feature });
  showOnly("settings", "work");
  showView({ state, model, dataset, features, summary: ranked.summary });
}

/** What a bare address opens: the oldest model and dataset that share a name, or else each kind's only one. */
function firstChoice() {
  const names = (kind) => entries[kind].flatMap((entry) => entry.names).reverse();
  const shared = names("model").find((name) => names("dataset").includes(name));
  return Object.fromEntries(KINDS.map((kind) => [kind, shared ?? (names(kind).length === 1 && names(kind)[0])]));
}

async function build(work) {
  const chosen = await chosenEntries(readState());
  const isListed = (kind, index) =>
    entries[kind].some((entry) => entry.id === chosen[index]?.id && `${entry.names}` === `${chosen[index].names}`);
  if (readState().view === "registry" || !KINDS.every(isListed)) await Promise.all(KINDS.map(refresh));
  if (work.isStale()) return;
  if (!location.search && Object.values(firstChoice()).some(Boolean)) {
    settle(firstChoice());
    return build(work);
  }

  const state = readState();
  const isRegistry = state.view === "registry" || !chosen.every(Boolean);
  showHeader(state, isRegistry);
  if (!isRegistry) return explore(state, chosen, work);

  showOnly("registry");
  showRegistry(state);
  offerColumns(chosen[1]);
  document.title = "effectd";
  const absent = KINDS.filter((_, index) => !chosen[index]);
  const lost = absent.find((kind) => state[kind]);
  if (lost) throw new Error(`There is no ${lost} “${state[lost]}”. Choose or upload one.`);
  return absent.length > 0 && say(`Choose or upload a ${absent.join(" and a ")}, to see what drives the predictions.`);
}

const show = () => load(byId("notice"), build);

for (const kind of KINDS) {
  byId(kind).onchange = ({ target }) => go(switchTo(kind, target.value));
  buildUploadForm(kind);
}
byId("feature").onchange = ({ target }) => go(switchTo("feature", target.value));
for (const part of document.querySelectorAll(".folds")) part.open = matchMedia("(min-width: 761px)").matches;
watchKeyButtons(show);
addEventListener("popstate", show);
// A name may have moved to another upload while the user was away.
addEventListener("focus", async () => {
  if (byId("work").hidden) return;
  const chosen = await chosenEntries(readState()).catch(() => null);
  if (chosen && idsOf(chosen) !== ranked.ids) show();
});
show();

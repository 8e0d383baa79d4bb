// The view's state, which the page's address holds. Its names are the API's, where the API has one.

import { element } from "./dom.js";

const LISTS = ["filter", "base", "increasing", "decreasing"];

/** A query in which a list is a repeated parameter, and what is empty is left out. */
export function query(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  return `?${new URLSearchParams(pairs.filter(([, value]) => value || value === 0))}`;
}

export function readState() {
  const given = new URLSearchParams(`${location.search}&${location.hash.slice(1)}`);
  return Object.fromEntries([...given, ...LISTS.map((name) => [name, given.getAll(name)])]);
}

/** The address with these changes. A row's `edits` go in the fragment, which reaches no proxy's log. */
function changed(changes) {
  const { edits, ...state } = { ...readState(), ...changes };
  return query(state) + (edits ? `#${new URLSearchParams({ edits })}` : "");
}

/** Writes into the address what the page already shows, so that it shows the same when it is shared. */
export const settle = (changes) => history.replaceState(null, "", changed(changes));

/** Changes the state, as a step that the browser's Back button undoes. */
export function go(changes) {
  if (changed(changes) !== changed({})) history.pushState(null, "", changed(changes));
  dispatchEvent(new PopStateEvent("popstate"));
}

export function link(changes, properties, ...children) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  };
  // The state may settle further while the link is shown.
  const renew = ({ currentTarget }) => currentTarget.setAttribute("href", changed(changes));
  return element(
    "a",
    { href: changed(changes), onclick, onpointerenter: renew, onfocus: renew, ...properties },
    children,
  );
}

export const pick = (state, ...names) => Object.fromEntries(names.map((name) => [name, state[name]]));

/** The parameters that every analysis takes. */
export const common = (state) =>
  pick(state, "model", "dataset", "output", "scale", "filter", "weight", "exposure", "sample_size");

/** Base values count only for ratios, in the views that have no control for them. */
export const bases = (state) => (state.scale === "ratio" ? state.base : []);

/** The changes that choose another model, dataset or feature. They clear the settings that belong to the last one. */
export function switchTo(kind, reference) {
  if (reference === readState()[kind]) return {};
  const parts = {
    feature: ["other", "column"],
    model: ["output", "scale", "other", "base", "increasing", "decreasing", "edits"],
    dataset: ["filter", "weight", "exposure", "group_by", "base", "target", "positive", "column", "row", "edits"],
  };
  return { ...Object.fromEntries(parts[kind].map((name) => [name, ""])), [kind]: reference };
}

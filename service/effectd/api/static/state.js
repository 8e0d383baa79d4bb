// The view's state, which is the query of the page's address. Its names are the API's, where the API has one.

import { element } from "./dom.js";

const LISTS = ["filter", "base", "increasing", "decreasing"];

/** A query in which a list is a repeated parameter, and what is empty is left out. */
export function query(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  return `?${new URLSearchParams(pairs.filter(([, value]) => value || value === 0))}`;
}

export function readState() {
  const given = new URLSearchParams(location.search);
  return Object.fromEntries([...given, ...LISTS.map((name) => [name, given.getAll(name)])]);
}

const changed = (changes) => query({ ...readState(), ...changes });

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

/** The parameters that every analysis takes. Only curves can be ratios; the rest use the log that lies beneath. */
export const common = (state) => ({
  ...pick(state, "model", "dataset", "output", "filter", "weight", "exposure", "sample_size"),
  scale: state.scale === "ratio" ? "log" : state.scale,
});

/** The changes that choose another model, dataset or feature. They clear the settings that belong to the last one. */
export function switchTo(kind, reference) {
  if (reference === readState()[kind]) return {};
  const parts = {
    feature: ["other", "column"],
    model: ["output", "scale", "other", "increasing", "decreasing", "edits"],
    dataset: ["filter", "weight", "exposure", "group_by", "base", "target", "positive", "column", "row", "edits"],
  };
  return { ...Object.fromEntries(parts[kind].map((name) => [name, ""])), [kind]: reference };
}

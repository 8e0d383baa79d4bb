// Fills a part of the page with the outcome of work that takes time.

import { element, fill, hint } from "./dom.js";
import { problem } from "./words.js";

const PATIENCE_MS = 400;
const latest = new WeakMap();

/**
 * Shows progress in `target`, then what `build` gives or its error. A later call for the same target wins.
 * `build` gets the work: it may report `progress` from 0 to 1, and ask whether it `isStale`.
 */
export async function load(target, build) {
  const bar = element("progress", { max: 1, ariaLabel: "Progress" });
  const waiting = element("div", { className: "waiting" }, hint("Working… ", bar));
  const work = { progress: (share) => bar.setAttribute("value", share), isStale: () => latest.get(target) !== work };
  latest.set(target, work);
  target.ariaBusy = "true";
  target.querySelector(":scope > .waiting")?.remove();
  const timer = setTimeout(() => work.isStale() || target.prepend(waiting), PATIENCE_MS);
  const content = await build(work).catch(problem);
  clearTimeout(timer);
  if (work.isStale()) return;
  fill(target, content);
  target.ariaBusy = "false";
}

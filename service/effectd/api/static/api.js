// The public API, with keys and jobs taken care of. Addresses are relative, for a proxy that adds a path prefix.

import { askForKey, authorization, currentKey } from "./keys.js";
import { query } from "./state.js";

const POLL_MS = 300;

/** Gives a successful response, or throws an error with the API's `code`. */
export async function send(path, options = {}) {
  for (;;) {
    const key = currentKey();
    const headers = { ...options.headers, ...authorization(key) };
    const response = await fetch(path, { ...options, headers }).catch(() => {
      throw new Error("The service cannot be reached. Check that it is running, then reload.");
    });
    if (response.ok) return response;
    const { code, detail } = await response.json().catch(() => ({}));
    // A full key is asked for only when the user has tried to change something.
    const reason = { unauthorized: "This service needs a key.", read_only_key: options.method && detail }[code];
    if (!reason) throw Object.assign(new Error(detail ?? `The service answered ${response.status}.`), { code });
    if (key === currentKey() && !(await askForKey(reason))) throw new Error(`${reason} Choose “Key” to enter one.`);
  }
}

export const json = async (path) => (await send(path)).json();

export const address = (route, parameters) => `v1/${route}${query(parameters)}`;

/** An analysis as a `path` and, if it carries rows of its own, a JSON `body` to post. */
export function request(route, parameters) {
  if (!parameters.rows) return { path: address(route, parameters) };
  const given = Object.entries(parameters).filter(([, value]) => value && value.length !== 0);
  return { path: `v1/${route}`, body: JSON.stringify(Object.fromEntries(given)) };
}

/** The response of an analysis, after its job if it has one. */
export async function analyse(route, parameters, work) {
  const { path, body } = request(route, parameters);
  const headers = { Prefer: "respond-async, wait=1" };
  let response = await send(path, { method: body ? "POST" : "GET", body, headers });
  while (response.status === 202) {
    let job = await response.json();
    while (job.status === "queued" || job.status === "running") {
      if (work.isStale()) throw new Error("No longer shown.");
      work.progress(job.progress);
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      job = await json(`v1/jobs/${job.id}`);
    }
    response = await send(`v1/jobs/${job.id}/result`, { headers });
  }
  return response;
}

export const result = async (route, parameters, work) => (await analyse(route, parameters, work)).json();

// The public API, with keys and jobs taken care of.

import { byId } from "./dom.js";

const POLL_MS = 300;
let asking = null;

export const hasKey = () => sessionStorage.getItem("key") !== null;

/** Requests that fail together share one question. */
function askForKey(reason) {
  asking ??= new Promise((resolve) => {
    const dialog = byId("key-dialog");
    byId("key-reason").textContent = reason;
    dialog.returnValue = "";
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.setItem("key", byId("key").value);
      byId("key").value = "";
      asking = null;
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  });
  return asking;
}

export async function send(path, options = {}) {
  for (;;) {
    const key = sessionStorage.getItem("key");
    const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
    const response = await fetch(path, { ...options, headers }).catch(() => {
      throw new Error("The service cannot be reached. Check that it is running, then reload.");
    });
    if (response.ok) return response;
    const failure = await response.json().catch(() => ({ detail: `The service answered ${response.status}.` }));
    const reason = { unauthorized: key ? "That key was not accepted." : "", read_only_key: failure.detail }[failure.code];
    if (reason === undefined) throw new Error(failure.detail);
    if (key === sessionStorage.getItem("key") && !(await askForKey(reason))) throw new Error(failure.detail);
  }
}

export const json = async (path) => (await send(path)).json();

export function address(route, parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  return `v1/${route}?${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

/** The response of an analysis, after its job if it has one. */
export async function analyse(route, parameters, work) {
  const options = { headers: { Prefer: "respond-async, wait=1" } };
  let response = await send(address(route, parameters), options);
  while (response.status === 202) {
    let job = await response.json();
    while (job.status === "queued" || job.status === "running") {
      if (work?.isStale()) throw new Error("No longer shown.");
      work?.progress(job.progress);
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      job = await json(`v1/jobs/${job.id}`);
    }
    response = await send(`v1/jobs/${job.id}/result`, options);
  }
  return response;
}

export async function listAll(kind) {
  const items = [];
  let token = "";
  do {
    const page = await json(address(kind, { page_size: 1000, page_token: token }));
    items.push(...page.items);
    token = page.next_page_token;
  } while (token);
  return items;
}

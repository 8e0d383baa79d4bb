// The registered models and datasets.

import { address, json, send } from "./api.js";
import { date } from "./words.js";

export const KINDS = ["model", "dataset"];

/** Each kind's entries as they were last listed, newest first. */
export const entries = { model: [], dataset: [] };

const path = (kind, reference) => `v1/${kind}s/${encodeURIComponent(reference)}`;

export async function refresh(kind) {
  const items = [];
  let token = "";
  do {
    const page = await json(address(`${kind}s`, { page_size: 1000, page_token: token }));
    items.push(...page.items);
    token = page.next_page_token;
  } while (token);
  entries[kind] = items.sort((one, other) => other.created_at.localeCompare(one.created_at));
}

/** The entry that an id or a name stands for now, if any. Anyone may have moved a name since it was listed. */
export async function find(kind, reference) {
  if (!reference) return null;
  return json(path(kind, reference)).catch((error) => {
    if (error.code !== `${kind}_not_found`) throw error;
    return null;
  });
}

export const remove = (kind, entry) => send(path(kind, entry.id), { method: "DELETE" });

export const titleOf = (entry) =>
  entry.names.join(", ") ||
  `${entry.first_name ? `${entry.first_name}, earlier version` : "Unnamed"} (${date(entry.created_at)})`;

/** A kind's entries as a drop-down's choices: the names, then the entries that have none or are `chosen` by id. */
export function choices(kind, chosen) {
  const byId = entries[kind].filter((entry) => !entry.names.length || entry.id === chosen);
  const names = entries[kind].flatMap((entry) => entry.names).sort(new Intl.Collator("en").compare);
  return [...names, ...byId.map((entry) => [entry.id, titleOf(entry)])];
}

// The API key, which the tab keeps, and the dialog that sets, changes and forgets it.

import { byId } from "./dom.js";

let asking = null;

export const currentKey = () => sessionStorage.getItem("key");

export const authorization = (key) => (key ? { Authorization: `Bearer ${key}` } : {});

/** Gives whether the user entered a key that the service accepts. Requests that fail together share one dialog. */
export function askForKey(reason) {
  asking ??= new Promise((resolve) => {
    const dialog = byId("key-dialog");
    byId("key-reason").textContent = reason;
    byId("change-key").hidden = false;
    byId("forget-key").hidden = !currentKey();
    dialog.returnValue = "";
    dialog.onclose = () => {
      byId("key-form").reset();
      asking = null;
      resolve(dialog.returnValue === "accepted");
    };
    dialog.showModal();
  });
  return asking;
}

/** The key is tried before it is kept, so that a mistyped one does not replace one that works. */
async function tryKey(event) {
  event.preventDefault();
  const key = byId("key").value.trim();
  const response = await fetch("v1/info", { headers: authorization(key) }).catch(() => null);
  if (response?.ok) {
    sessionStorage.setItem("key", key);
    return byId("key-dialog").close("accepted");
  }
  byId("key-reason").textContent =
    response?.status === 401 ? "That key was not accepted." : "The service cannot check the key now.";
  byId("key").select();
}

export function watchKeyButtons(onChanged) {
  byId("change-key").hidden = !currentKey();
  byId("change-key").onclick = async () => (await askForKey("")) && onChanged();
  byId("key-form").onsubmit = tryKey;
  byId("cancel-key").onclick = () => byId("key-dialog").close();
  byId("forget-key").onclick = () => {
    sessionStorage.removeItem("key");
    location.reload();
  };
}

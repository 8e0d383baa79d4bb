// Builds elements. Children that are strings become text, so no name from a file is ever parsed as markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...present(children));
  return made;
}

/** Replaces what `target` holds. The keyboard's focus passes to the new element with the same id. */
export function fill(target, ...children) {
  const focused = target.contains(document.activeElement) && document.activeElement.id;
  target.replaceChildren(...present(children));
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

export const say = (...children) => element("p", {}, children);

export const hint = (...children) => element("p", { className: "hint" }, children);

export const button = (text, onclick, properties) =>
  element("button", { type: "button", onclick, ...properties }, text);

/** A name that may wrap after `_` and `.`, so that it need not break in mid-word. */
export const wrappable = (name) => name.split(/(?<=[_.])(?=\D)/).map((part) => [part, element("wbr")]);

/** A drop-down's options. Each choice is a value, or [value, label]. A `chosen` value that is not listed is added. */
export function options(choices, chosen = "") {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  if (!pairs.some(([value]) => value === chosen)) pairs.push([chosen, chosen]);
  return pairs.map(([value, label]) => new Option(label, value, false, value === chosen));
}

/** A table whose rows start with their name. On a phone each row is a block, and its cells show their headings. */
export function table(headings, rows) {
  const cell = (content, index) => {
    const made = index ? element("td", {}, content) : element("th", { scope: "row" }, content);
    made.dataset.heading = headings[index];
    return made;
  };
  const head = headings.map((heading) => element("th", { scope: "col" }, heading));
  const body = rows.map((row) => element("tr", {}, row.map(cell)));
  return element("table", {}, element("thead", {}, element("tr", {}, head)), element("tbody", {}, body));
}

/** Asks a question in a dialog. Gives whether the user chose the `action`. */
export function confirmed(question, action) {
  const dialog = byId("confirm");
  byId("confirm-question").textContent = question;
  byId("confirm-action").textContent = action;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes");
  });
}

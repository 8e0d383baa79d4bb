// Builds elements. Children that are strings become text, so no name from a file is ever parsed as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

/** Each choice is a value, or [value, label]. */
export function fillSelect(select, choices, chosen) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  select.replaceChildren(...pairs.map(([value, label]) => new Option(label, value, false, value === chosen)));
}

/** The API's messages mark parameters with backticks. */
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? element("code", {}, part) : part));

export const problem = (error) => element("p", { className: "problem", role: "alert" }, prose(error.message));

export const short = (number) => Number(number.toPrecision(3)).toLocaleString("en", { maximumSignificantDigits: 3 });

export const percent = (share) => `${Math.round(100 * share)}%`;

/** Shows progress in `target`, then what `build` gives or its error. A later call for the same target wins. */
export async function load(target, build) {
  const bar = element("progress", { max: 1, ariaLabel: "Progress" });
  const work = { progress: (share) => (bar.value = share), isStale: () => target.work !== work };
  target.work = work;
  target.ariaBusy = "true";
  const timer = setTimeout(() => work.isStale() || target.replaceChildren(element("p", { className: "hint" }, "Working… ", bar)), 200);
  let content;
  try {
    content = await build(work);
  } catch (error) {
    content = problem(error);
  }
  clearTimeout(timer);
  if (work.isStale()) return;
  target.replaceChildren(...[content].flat().filter(Boolean));
  target.ariaBusy = "false";
}

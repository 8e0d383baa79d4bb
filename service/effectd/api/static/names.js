// Reads a list of names as people paste it.

/** A quote within a word is an apostrophe. */
const QUOTED = String.raw`(?<!\w)(?:"(?:[^"\\]|\\.|"")*"|'(?:[^'\\]|\\.)*')`;
/** A list as Python, pandas, NumPy, JSON or R prints it. The group that matches holds its items. */
const PRINTED_LIST = /^(?:[\w.]+\()?\[(.*?)\](?:,\s*\w+=.*)?\)?$|^c?\((.*)\)$/s;

function unquoted(item) {
  if (!new RegExp(`^(?:${QUOTED})$`).test(item)) return item;
  const unescaped = (_, code, letter) => (code ? String.fromCharCode(Number.parseInt(code, 16)) : (letter ?? '"'));
  return item.slice(1, -1).replace(/\\u([0-9a-f]{4})|\\(.)|""/gi, unescaped);
}

/** The names in a printed list, or between line breaks, tabs, commas or semicolons, with or without quotes. */
export function readNames(pasted) {
  const list = pasted.trim().match(PRINTED_LIST);
  const text = list ? (list[1] ?? list[2]) : pasted.trim();
  const bare = text.replace(new RegExp(QUOTED, "g"), "");
  if (list && /\.\.\.|…/.test(bare)) throw new Error("The list is cut short at “...”. Paste `list(X.columns)`.");
  if (bare !== text && (list || /^[\s,;]*$/.test(bare))) return text.match(new RegExp(QUOTED, "g")).map(unquoted);
  const separator = list ? "," : (["\n", "\t", ",", ";"].find((own) => bare.includes(own)) ?? "\n");
  const items = text.match(new RegExp(`(?: *(?:${QUOTED}))?[^${separator}]*`, "g"));
  return items.map((item) => unquoted(item.trim().replace(/,$/, ""))).filter(Boolean);
}

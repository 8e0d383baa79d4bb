// Numbers, and the API's names, as the page words them.

import { element } from "./dom.js";
import { UPLOAD_FIELDS } from "./upload-fields.js";

/** The label of the control or field that sets each of the API's parameters. */
export const LABELS = {
  output: "Output",
  scale: "Scale",
  weight: "Weight",
  exposure: "Exposure",
  sample_size: "Rows",
  filter: "Filter",
  center: "Centring",
  base: "Base value",
  confidence: "Confidence band",
  group_by: "Group by",
  method: "Method",
  other: "Second feature",
  target: "Outcome",
  positive: "Outcome that counts",
  column: "By column",
  row: "Row",
  baseline_model: "Baseline model",
  baseline_dataset: "Baseline dataset",
  max_shift: "Largest shift allowed",
  top: "Leading features",
};

const FIELDS = Object.values(UPLOAD_FIELDS).flat();

/** A message of the API. It marks parameters with backticks, and those that the page offers get their labels. */
export const prose = (text) =>
  text
    .replace("row 0 of `rows` (counting from 0)", "this row")
    .split("`")
    .map((part, index) => {
      if (index % 2 === 0) return part;
      const name = part.split(".")[0];
      const label = Object.hasOwn(LABELS, name) ? LABELS[name] : FIELDS.find((field) => field.name === name)?.label;
      return label ? `“${label}”` : element("code", {}, part);
    });

export const problem = (error) => element("p", { className: "problem", role: "alert" }, prose(error.message));

export function short(number, digits = 3) {
  const notation = number && (Math.abs(number) < 1e-4 || Math.abs(number) >= 1e12) ? "scientific" : "standard";
  // Whole numbers keep all their digits.
  const rounding = { maximumSignificantDigits: digits, maximumFractionDigits: 0, roundingPriority: "morePrecision" };
  return number.toLocaleString("en", { notation, ...rounding });
}

/** A point of a grid: a level, a number or a missing value. */
export const point = (value) => (typeof value === "number" ? short(value, 6) : String(value ?? "missing"));

export function percent(share) {
  if (share > 0 && share < 0.005) return "under 1%";
  return share < 1 && share >= 0.995 ? "over 99%" : `${Math.round(100 * share)}%`;
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const listed = (names) => new Intl.ListFormat("en").format(names);

export const date = (text) => new Date(text).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

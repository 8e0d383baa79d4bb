// An analysis as a figure: its live panels, its downloads and its API call.

import { analyse, request, result } from "./api.js";
import { panelElement } from "./charts.js";
import { button, element } from "./dom.js";
import { currentKey } from "./keys.js";
import { load } from "./loading.js";

const FORMATS = ["png", "svg", "csv", "xlsx"];

/** The name in a `Content-Disposition` header, if it has one. */
function fileName(disposition) {
  const encoded = disposition?.match(/filename\*=utf-8''([^;]+)/i);
  return encoded ? decodeURIComponent(encoded[1]) : disposition?.match(/filename="?([^";]+)/i)?.[1];
}

/** A button that saves an analysis as a file. `status` shows its progress, or its error. */
export function downloadButton(text, route, parameters, status) {
  const save = async (work) => {
    const response = await analyse(route, parameters, work);
    const words = [parameters.model, route, parameters.feature ?? []].flat();
    const name = fileName(response.headers.get("Content-Disposition")) ?? `${words.join("-")}.${parameters.format}`;
    const link = element("a", { href: URL.createObjectURL(await response.blob()), download: name });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  };
  const onclick = () => status.ariaBusy === "true" || load(status, save);
  return button(text, onclick, { ariaLabel: `Download ${text}` });
}

export function apiCall(route, parameters) {
  const { path, body } = request(route, parameters);
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const key = currentKey() && '-H "Authorization: Bearer $EFFECTD_KEY"';
  const words = ["curl", key, quoted(new URL(path, location).href), body && `-d ${quoted(body)}`];
  return element(
    "details",
    {},
    element("summary", {}, "API call"),
    element("pre", {}, words.filter(Boolean).join(" ")),
  );
}

export function downloads(route, parameters) {
  const status = element("div", { role: "status" });
  const save = (format) => downloadButton(format.toUpperCase(), route, { ...parameters, format }, status);
  return element("div", { className: "downloads" }, FORMATS.map(save), apiCall(route, parameters), status);
}

/** An analysis's chart. `headings` replace its panels' titles, and `from` is the first panel to show. */
export async function figure(route, parameters, work, { headings = [], from = 0 } = {}) {
  const { concat, config } = await result(route, { ...parameters, format: "vega-lite" }, work);
  const panels = concat.slice(from).map((panel, index) => panelElement(panel, config, headings[index]));
  return element("figure", {}, element("div", { className: "panels" }, panels), downloads(route, parameters));
}

/** An analysis's result, and its figure. The service computes them once. */
export const withFigure = (route, parameters, work, options) =>
  Promise.all([result(route, parameters, work), figure(route, parameters, work, options)]);

export const sideBySide = (...figures) => element("div", { className: "side-by-side" }, figures);

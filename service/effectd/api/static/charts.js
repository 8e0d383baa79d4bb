// Draws a panel of one of the API's Vega-Lite charts, at the width of its frame.

import { element, fill, wrappable } from "./dom.js";
import { readout } from "./readout.js";
import { problem } from "./words.js";

// `ast` interprets expressions, as the content security policy forbids `eval`.
const EMBEDDING = { ast: true, renderer: "svg", actions: false, tooltip: false, hover: false, defaultStyle: false };
const AXIS_WIDTH = 64;
const NARROWEST = 100;
const LEVEL_WIDTH = 18;
/** The width for which the service lays out a panel with its labels. A plot that is wider has many levels. */
const USUAL_ROOM = 440;
const WRAPPED_AT = 66;

/** A specification, and all those within it. */
const partsOf = (spec) => [spec, ...(spec.layer ?? spec.vconcat ?? []).flatMap(partsOf)];

/** A copy of a panel whose plot is `width` pixels wide. `room` is the width for the plot and its labels. */
function resized(panel, width, room) {
  const copy = structuredClone(panel);
  const before = partsOf(copy).find((part) => part.width).width;
  // What lies beside the plot, such as the point for a missing value, keeps its distance.
  const move = (pixel) => (pixel > before ? pixel - before + width : (pixel * width) / before);
  for (const part of partsOf(copy)) {
    if (part.width) part.width = width;
    const { x, x2, y, color } = part.encoding ?? {};
    for (const channel of [x, x2]) if (typeof channel?.value === "number") channel.value = move(channel.value);
    if (x?.scale?.range) x.scale.range = x.scale.range.map(move);
    if (x?.axis?.values) x.axis.labelOverlap = "greedy";
    if (x?.type === "nominal" && x.axis && x.scale?.domain?.length * LEVEL_WIDTH > width) {
      Object.assign(x.axis, { labelAngle: -90, labelOverlap: "greedy" });
    }
    if (y?.axis?.labelLimit) y.axis.labelLimit = Math.min(y.axis.labelLimit, room / 2);
    if (color?.legend?.columns) {
      const columns = Math.max(1, Math.floor((color.legend.columns * room) / USUAL_ROOM));
      Object.assign(color.legend, { columns, labelLimit: room - 2 * AXIS_WIDTH });
    }
  }
  return copy;
}

/** Draws the panel in `frame`. The labels' width is known only then, so it may be drawn once more to fit. */
async function draw(frame, panel, config, room) {
  const { default: embed } = await import("./vendor/vega/vega.js");
  const drawn = async (width) => {
    const holder = element("div", { ariaHidden: "true" });
    const spec = { ...resized(panel, Math.max(width, NARROWEST), room), config, padding: 4 };
    (await embed(holder, spec, EMBEDDING)).finalize();
    return holder;
  };
  let holder = await drawn(room - AXIS_WIDTH);
  const excess = holder.querySelector("svg").getAttribute("width") - room;
  if (excess > 8) holder = await drawn(room - AXIS_WIDTH - excess);
  if (frame.clientWidth !== room) return;
  frame.style.minHeight = "";
  fill(frame, holder, readout(frame, partsOf(panel)));
}

/** A subtitle's lines, with those joined again that the service wrapped, so that the browser can wrap them. */
function unwrapped(lines) {
  const isContinued = (line, next) => `${line} ${next.split(" ")[0]}`.length > WRAPPED_AT && !/^[A-Z][a-z]/.test(next);
  return lines.map((line, at) => line + (lines[at + 1] && isContinued(line, lines[at + 1]) ? " " : "\n")).join("");
}

/** A panel as an element. Its title becomes text, which wraps and can be copied. `heading` replaces the title's. */
export function panelElement({ title = {}, ...panel }, config, heading) {
  const name = [title.text].flat().join(" ");
  const ariaLabel = `${name}. The arrow keys read its values.`;
  const frame = element("div", { className: "chart", tabIndex: 0, role: "application", ariaLabel });
  frame.style.minHeight = `${partsOf(panel).reduce((sum, part) => sum + (part.height || 0), 50)}px`;
  let room = 0;
  new ResizeObserver(() => {
    if (!frame.clientWidth || frame.clientWidth === room) return;
    room = frame.clientWidth;
    draw(frame, panel, config, room).catch((error) => fill(frame, problem(error)));
  }).observe(frame);
  const subtitle = element("div", { className: "subtitle" }, unwrapped([title.subtitle ?? []].flat()));
  const caption = element("div", {}, heading ?? element("h3", {}, wrappable(name)), subtitle);
  const isWide = partsOf(panel).some((part) => part.width > USUAL_ROOM);
  return element("div", { className: isWide ? "panel wide" : "panel" }, caption, frame);
}

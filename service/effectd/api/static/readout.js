// Reads out a chart's values by mouse, touch and keyboard: the `note` of each record that has one.

import { element, fill } from "./dom.js";
import { point } from "./words.js";

const ARROWS = { ArrowRight: ["x", 1], ArrowLeft: ["x", -1], ArrowDown: ["y", 1], ArrowUp: ["y", -1] };

/** Where a heat map's cell lies, unless its note says so. */
function placeOf(record, encoding) {
  const along = (axis) => {
    const ends = [encoding[axis], encoding[`${axis}2`]].filter(Boolean).map(({ field }) => point(record[field]));
    return record.note.includes(encoding[axis].title) ? "" : `${encoding[axis].title} ${ends.join(" to ")}\n`;
  };
  return along("x") + along("y");
}

/** The drawn marks that have a note, with their centres and sizes in the frame. */
function marksOf(frame, cells) {
  const origin = frame.getBoundingClientRect();
  const nodes = [...frame.querySelectorAll(".role-mark > *")].filter((node) => node.__data__.datum?.note);
  return nodes.map((node) => {
    const { datum, mark, fill: filled, stroke } = node.__data__;
    const { left, top, width, height } = node.getBoundingClientRect();
    const [x, y] = [left - origin.left + width / 2, top - origin.top + height / 2];
    const text = (cells ? placeOf(datum, cells.encoding) : "") + datum.note;
    const level = !cells && typeof datum.x === "string" && datum.x;
    return { x, y, width, height, text, level, colour: filled ?? stroke, isPoint: mark.marktype === "symbol" };
  });
}

const least = (marks, measure) => marks.reduce((best, mark) => (measure(mark) < measure(best) ? mark : best), marks[0]);

function outline({ x, y, width, height, isPoint }) {
  const made = element("div", { className: isPoint ? "marker round" : "marker" });
  const size = isPoint ? { width: "13px", height: "13px" } : { width: `${width}px`, height: `${height}px` };
  Object.assign(made.style, { left: `${x}px`, top: `${y}px`, ...size });
  return made;
}

function line({ text, colour }) {
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = colour;
  return element("div", {}, swatch, text);
}

/** Makes `frame` respond, and gives the elements that show the values. `parts` are the chart's specifications. */
export function readout(frame, parts) {
  const noted = parts.filter((part) => part.data?.values?.[0]?.note);
  const cells = noted.find(({ mark, encoding }) => mark.type === "rect" && encoding.color?.type === "quantitative");
  // Curves are read along x, bars and lists of levels along y, and heat maps along both.
  const axes = cells ? ["x", "y"] : noted.some((part) => part.encoding.y?.type === "nominal") ? ["y"] : ["x"];
  const outlines = element("div");
  const box = element("div", { className: "readout", role: "status" });
  let current = null;

  const distance = (mark, place) => Math.hypot(...axes.map((axis) => mark[axis] - place[axis]));
  // The series at one point are read together. At a level, they are drawn side by side.
  const isTogether = (one, other) => distance(one, other) < 0.05 || (one.level && one.level === other.level);

  function show(marks, chosen) {
    current = chosen;
    const shown = chosen ? marks.filter((mark) => isTogether(mark, chosen)).sort((a, b) => a.y - b.y) : [];
    fill(outlines, shown.map(outline));
    fill(box, shown.map(line));
    if (!chosen) return;
    // The box stays clear of the marks, and of a finger on them.
    const left = Math.min(Math.max(chosen.x - box.offsetWidth / 2, 0), frame.clientWidth - box.offsetWidth);
    const top = Math.max(shown[0].y - box.offsetHeight - 16, -frame.getBoundingClientRect().top);
    Object.assign(box.style, { left: `${left}px`, top: `${top}px` });
  }

  function step(marks, key) {
    const order = (mark) => axes.reduce((sum, axis) => sum + mark[axis], 0);
    if (key === "End") return least(marks, (mark) => -order(mark));
    if (key === "Home" || !current) return least(marks, order);
    const [axis, sign] = [cells ? ARROWS[key][0] : axes[0], ARROWS[key][1]];
    const ahead = marks.filter((mark) => sign * (mark[axis] - current[axis]) >= 0.05 && !isTogether(mark, current));
    return least(ahead, (mark) => distance(mark, current)) ?? current;
  }

  frame.onpointerdown = frame.onpointermove = ({ clientX, clientY }) => {
    const { left, top } = frame.getBoundingClientRect();
    const [x, y, marks] = [clientX - left, clientY - top, marksOf(frame, cells)];
    const outside = (mark) => Math.max(Math.abs(mark.x - x) - mark.width / 2, Math.abs(mark.y - y) - mark.height / 2);
    show(marks, least(marks, cells ? outside : (mark) => distance(mark, { x, y })));
  };
  frame.onkeydown = (event) => {
    if (event.key === "Escape") show([], null);
    if (event.altKey || event.metaKey || !(event.key in ARROWS || ["Home", "End"].includes(event.key))) return;
    event.preventDefault();
    const marks = marksOf(frame, cells);
    show(marks, step(marks, event.key));
  };
  // A finger has to lift before its values can be read, so they stay until the next touch elsewhere.
  frame.onpointerleave = ({ pointerType }) => pointerType === "mouse" && show([], null);
  frame.onblur = frame.onpointercancel = () => show([], null);
  return [outlines, box];
}

// Charts. Only the plot is a drawing, which stretches; the axes are text, which keeps its size on any screen.

import { h, svg } from "./dom.js";
import { brief, localTime, printable, sum } from "./format.js";
import { plain } from "./parts.js";

export const colours = 6;
const size = 600;

/**
 * @typedef {{ name: string, note: string }} Series
 * @typedef {(n: number) => number} Scale
 */

/**
 * frame draws the axes around what draw returns. draw gets the functions from a time and a value to a place.
 * @param {{ label: string, from: number, to: number, most: number, unit: string, legend: Series[] }} chart
 * @param {(x: Scale, y: Scale) => Content} draw
 */
function frame({ label, from, to, most, unit, legend }, draw) {
  const power = 10 ** Math.floor(Math.log10(most));
  const top = ([1, 2, 4, 6, 8].find((n) => n * power >= most) ?? 10) * power;
  /** @type {Scale} */
  const x = (time) => ((time - from) / (to - from)) * size;
  /** @type {Scale} */
  const y = (value) => size - (value / top) * size;
  const levels = [top, top / 2, 0];
  const times = [from, (from + to) / 2, to].map((time) => localTime(time).slice(to - from > 43200e3 ? 5 : 11, to - from > 600e3 ? 16 : 19));
  return [
    h("div", { class: "chart", role: "img", "aria-label": label },
      h("div", { class: "levels" }, levels.map((value) => h("span", null, brief(value) + unit))),
      svg("svg", { viewBox: `0 0 ${size} ${size}`, preserveAspectRatio: "none" },
        levels.map((value) => svg("line", { x1: 0, x2: size, y1: y(value), y2: y(value) })),
        svg("g", null, draw(x, y))),
      h("div", { class: "times" }, times.map((time) => h("span", null, time)))),
    h("ul", { class: "legend" }, legend.map((s, i) => h("li", { class: "s" + i }, plain(s.name), " ", h("span", { class: "soft" }, s.note)))),
  ];
}

/**
 * bars stacks series, which have a rate for each step. The last step has not ended.
 * @param {string} label @param {number} start @param {number} step @param {(Series & { values: number[] })[]} series
 */
export function bars(label, start, step, series) {
  const totals = series[0].values.map((_, i) => sum(series.map((s) => s.values[i])));
  return frame({ label, from: start, to: start + totals.length * step, most: Math.max(...totals), unit: "/s", legend: series }, (x, y) =>
    totals.map((_, i) => {
      const time = start + i * step;
      const unfinished = i === totals.length - 1;
      const tip = [localTime(time) + (unfinished ? ", so far" : ""), ...series.map((s) => `${printable(s.name)}: ${brief(s.values[i])}/s`)].join("\n");
      let below = 0;
      return svg("g", { class: unfinished && "unfinished" }, svg("title", null, tip), series.map((s, n) => {
        below += s.values[i];
        return s.values[i] > 0 && svg("rect", { class: "s" + n, x: x(time) + 1, width: x(time + step) - x(time) - 2, y: y(below), height: y(0) - y(s.values[i]) });
      }));
    }));
}

/**
 * lines draws series whose points are a time and a value, with a dot at the latest.
 * @param {string} label @param {number} from @param {number} to @param {(Series & { points: number[][] })[]} series
 */
export function lines(label, from, to, series) {
  const most = Math.max(10, ...series.map((s) => Math.max(...s.points.map(([, value]) => value))));
  return frame({ label, from, to, most, unit: "", legend: series }, (x, y) =>
    series.map(({ points }, n) => {
      const places = points.map(([time, value]) => `${x(time)},${y(value)}`);
      return svg("g", { class: "s" + n }, svg("polyline", { points: places.join(" ") }), svg("path", { d: `M${places.at(-1)}h0` }));
    }).reverse());
}

import { h, svg } from "./dom.js";
import { brief, localTime, printable } from "./format.js";

export const colours = 6;
const box = { width: 620, height: 180, left: 44, right: 612, top: 8, bottom: 156 };

// frame draws the axes around what draw returns. draw gets the functions from a time and a value to a place.
function frame(label, from, to, most, unit, legend, draw) {
  const power = 10 ** Math.floor(Math.log10(most));
  const top = [1, 2, 4, 6, 8, 10].find((n) => n * power >= most) * power;
  const x = (time) => box.left + ((time - from) / (to - from)) * (box.right - box.left);
  const y = (value) => box.bottom - (value / top) * (box.bottom - box.top);
  const clock = (time) => localTime(time).slice(11, to - from > 600e3 ? 16 : 19);
  return [
    svg("svg", { class: "chart", viewBox: `0 0 ${box.width} ${box.height}`, role: "img", "aria-label": label },
      [0, top / 2, top].map((value) => [
        svg("line", { x1: box.left, x2: box.right, y1: y(value), y2: y(value) }),
        svg("text", { x: box.left - 8, y: y(value) + 4, "text-anchor": "end" }, brief(value) + unit),
      ]),
      [[from, "start"], [(from + to) / 2, "middle"], [to, "end"]].map(([time, anchor]) =>
        svg("text", { x: x(time), y: box.height - 6, "text-anchor": anchor }, clock(time))),
      svg("g", null, draw(x, y))),
    h("ul", { class: "legend" }, legend.map((s, i) => h("li", { class: "s" + i }, printable(s.name), " ", h("span", { class: "soft" }, s.note)))),
  ];
}

// bars stacks series of {name, note, values}, with one value for each step.
export function bars(label, start, step, series) {
  const totals = series[0].values.map((_, i) => series.reduce((sum, s) => sum + s.values[i], 0));
  return frame(label, start, start + totals.length * step, Math.max(...totals), "", series, (x, y) =>
    totals.map((_, i) => {
      const time = start + i * step;
      let below = 0;
      const tip = [localTime(time), ...series.map((s) => `${printable(s.name)}: ${brief(s.values[i])}/s`)].join("\n");
      return svg("g", null, svg("title", null, tip), series.map((s, n) => {
        below += s.values[i];
        return s.values[i] > 0 && svg("rect", { class: "s" + n, x: x(time) + 1, width: x(time + step) - x(time) - 2, y: y(below), height: y(0) - y(s.values[i]) });
      }));
    }));
}

// lines draws series of {name, note, points}, whose points are [time, value].
export function lines(label, from, to, series) {
  const most = Math.max(10, ...series.map((s) => Math.max(...s.points.map(([, value]) => value))));
  return frame(label, from, to, most, "", series, (x, y) =>
    series.map(({ points }, n) => svg("g", { class: "s" + n },
      svg("polyline", { points: points.map(([time, value]) => `${x(time)},${y(value)}`).join(" ") }),
      svg("circle", { cx: x(points.at(-1)[0]), cy: y(points.at(-1)[1]), r: 3 }))).reverse());
}

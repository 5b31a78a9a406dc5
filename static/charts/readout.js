// The box that gives the charts' values at the time under the pointer.
import { momentText } from "../core/clock.js";
import { element, swatch } from "../core/elements.js";
import { colorOf, textOf } from "./plots.js";

// A change is named when the pointer is within this share of the axis from its line.
const NEAR_SHARE = 0.008;
const MOST_CHANGES = 3;

// A point stands for the time from its own to the next one's.
function indexAt(history, time) {
  const index = Math.floor((time - history.times[0]) / history.seconds_per_point);
  return Math.min(Math.max(index, 0), history.times.length - 1);
}

function rowsOf(chart, history, theme, index) {
  const rows = chart.lines.map((line) => {
    const color = colorOf(line, chart, history, theme, index);
    const name = element("span", {}, swatch({ color, dashed: line.dashed }), line.name);
    return element("div", { className: "row" }, name, element("b", {}, textOf(line, chart, index)));
  });
  return [element("small", {}, chart.title), ...rows];
}

function changesNear(history, time) {
  const reach = NEAR_SHARE * (history.end - history.start);
  const near = history.marks.filter((mark) => Math.abs(mark.time - time) <= reach).slice(0, MOST_CHANGES);
  return near.map((mark) => element("p", {}, `${momentText(mark.time, time)} ${mark.text}`));
}

export function readoutOf(charts, history, theme, time) {
  const index = indexAt(history, time);
  return [
    element("strong", {}, momentText(time)),
    ...changesNear(history, time),
    ...charts.flatMap((chart) => rowsOf(chart, history, theme, index)),
  ];
}

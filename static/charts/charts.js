// Puts charts on the page, with one crosshair across them all. See templates/parts/charts.html.
// Plotly only draws: it would take a swipe for a zoom, and knows a click only by the shape under it.
import { RETRY_MS } from "../core/fragments.js";
import { fromWall, toWall } from "../core/clock.js";
import { element, swatch } from "../core/elements.js";
import { axisWidth, listen } from "./gestures.js";
import { labelMarks } from "./marks.js";
import { keyOf, layoutOf, MARGIN, noteOf, themeOf, tracesOf } from "./plots.js";
import { readoutOf } from "./readout.js";
import { travel, zoom } from "../core/travel.js";

const PLOTLY_CONFIG = { staticPlot: true };
const READOUT_GAP_PIXELS = 14;

// What each holder shows.
const histories = new WeakMap();
const readout = element("div", { id: "readout", role: "status", hidden: true });
// Reads the values again where they were last read, after they have changed.
let readAgain = null;
let plotlyLoaded = null;

function loadPlotly(src) {
  plotlyLoaded ??= new Promise(function ask(resolve) {
    const onerror = ({ target }) => {
      target.remove();
      setTimeout(ask, RETRY_MS, resolve);
    };
    document.head.append(element("script", { src, onload: resolve, onerror }));
  });
  return plotlyLoaded;
}

// The axis is even in wall time, which is not quite time itself across a change to summer time.
const wallSeconds = (time) => Date.parse(`${toWall(time)}Z`) / 1000;

function timeAt({ start, end }, share) {
  const wall = wallSeconds(start) + share * (wallSeconds(end) - wallSeconds(start));
  return fromWall(new Date(wall * 1000).toISOString().slice(0, 19));
}

function xOf({ start, end }, time, plot) {
  const share = (wallSeconds(time) - wallSeconds(start)) / (wallSeconds(end) - wallSeconds(start));
  return MARGIN.l + share * axisWidth(plot);
}

// Charts differ in width, so a place is carried over as a share of the time axis.
function shade(overlay, shares) {
  overlay.hidden = shares === null;
  if (shares === null) return;
  const width = axisWidth(overlay.parentElement);
  overlay.style.left = `${MARGIN.l + shares[0] * width}px`;
  overlay.style.width = `${(shares[1] - shares[0]) * width}px`;
}

function stopReading() {
  readAgain = null;
  readout.hidden = true;
  for (const line of document.querySelectorAll(".crosshair")) line.hidden = true;
}

function placeReadout(holder, plot, share) {
  const box = plot.getBoundingClientRect();
  const x = box.left + MARGIN.l + share * axisWidth(plot);
  // On the emptier side of the pointer, and within the window.
  const wantedLeft = share < 0.5 ? x + READOUT_GAP_PIXELS : x - READOUT_GAP_PIXELS - readout.offsetWidth;
  const left = Math.max(0, Math.min(wantedLeft, document.documentElement.clientWidth - readout.offsetWidth));
  const wantedTop = isJoined(holder) ? holder.querySelector(".plot").getBoundingClientRect().top : box.top;
  const top = Math.max(0, Math.min(wantedTop, innerHeight - readout.offsetHeight));
  readout.style.left = `${left + scrollX}px`;
  readout.style.top = `${top + scrollY}px`;
}

const isJoined = (holder) => holder.classList.contains("joined");

function read(holder, figure, share, byTouch) {
  if (share === null || !figure.isConnected) return stopReading();
  const history = histories.get(holder);
  const time = timeAt(history, share);
  const charts = isJoined(holder) ? history.charts : [history.charts[[...holder.children].indexOf(figure)]];
  readout.replaceChildren(...readoutOf(charts, history, themeOf(holder), time));
  if (byTouch) readout.append(element("button", { onclick: () => travel(time, history) }, "Go to this moment"));
  // In the page's main part, so that it goes with the figures if the viewer is signed out.
  document.getElementById("main").append(readout);
  readout.hidden = false;
  placeReadout(holder, figure.querySelector(".plot"), share);
  for (const line of document.querySelectorAll(".crosshair")) shade(line, [share, share]);
  readAgain = () => read(holder, figure, share, byTouch);
}

function addFigure(holder) {
  const selection = element("div", { className: "selection", hidden: true });
  const plot = element("div", { className: "plot", tabIndex: 0, role: "img" }, element("div", { className: "canvas" }));
  plot.append(selection, element("div", { className: "crosshair", hidden: true }));
  const figure = element("figure", {}, element("figcaption"), element("div", { className: "marks" }), plot);
  const time = (share) => timeAt(histories.get(holder), share);
  listen(plot, {
    read: (share, { byTouch = false } = {}) => read(holder, figure, share, byTouch),
    select: (shares) => shade(selection, shares),
    zoom: (start, end) => zoom(time(start), time(end)),
    travel: (share) => travel(time(share), histories.get(holder)),
  });
  holder.append(figure);
  return figure;
}

// Joined charts read as one: the first is tall and has the labels of the changes, and the last has the times.
function roleOf(holder, index, count) {
  if (!isJoined(holder)) return { size: "alone", hasTimes: true };
  return { size: index === 0 ? "lead" : "under", hasTimes: index === count - 1 };
}

function placeFigure(figure, chart, history, theme, role) {
  const key = keyOf(chart, history, theme).map((entry) => element("span", {}, swatch(entry), entry.name));
  const title = element("span", { className: "title" }, element("b", {}, chart.title), " ", noteOf(chart));
  figure.querySelector("figcaption").replaceChildren(title, ...key);
  const plot = figure.querySelector(".plot");
  plot.ariaLabel = `${chart.title}. Arrow keys read values; Enter goes to that moment.`;
  const canvas = figure.querySelector(".canvas");
  const layout = layoutOf(chart, history, theme, { ...role, width: plot.clientWidth });
  canvas.style.height = `${layout.height}px`;
  const labelled = role.size === "lead" ? history.marks : [];
  labelMarks(figure.querySelector(".marks"), labelled, (time) => xOf(history, time, plot));
  return () => Plotly.react(canvas, tracesOf(chart, history, theme), layout, PLOTLY_CONFIG);
}

// The figures take their places at once, so that the page does not move when Plotly arrives.
async function draw(holder) {
  const history = histories.get(holder);
  if (!history || !holder.clientWidth) return;
  const theme = themeOf(holder);
  const count = history.charts.length;
  while (holder.children.length < count) addFigure(holder);
  while (holder.children.length > count) holder.lastChild.remove();
  const drawings = history.charts.map((chart, index) => {
    return placeFigure(holder.children[index], chart, history, theme, roleOf(holder, index, count));
  });
  readAgain?.();
  await loadPlotly(holder.dataset.plotly);
  for (const drawing of drawings) drawing();
}

// A holder also changes its width when its tab is shown.
const widths = new WeakMap();
const resizes = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (widths.get(target) !== target.clientWidth) requestAnimationFrame(() => draw(target));
    widths.set(target, target.clientWidth);
  }
});

// Draws the charts within an element, each from the data that follows its holder.
export function drawCharts(within) {
  for (const holder of within.querySelectorAll(".charts")) {
    const history = JSON.parse(holder.nextElementSibling.textContent);
    histories.set(holder, history);
    widths.set(holder, holder.clientWidth);
    resizes.observe(holder);
    draw(holder);
    const detail = { start: history.start, end: history.end };
    document.dispatchEvent(new CustomEvent("poolwatch:charts-shown", { detail }));
  }
}

document.addEventListener("poolwatch:restyle", () => document.querySelectorAll(".charts").forEach(draw));
document.addEventListener("poolwatch:view", stopReading);
document.addEventListener("poolwatch:access-lost", stopReading);
for (const type of ["pointerdown", "focusin"]) {
  document.addEventListener(type, ({ target }) => target.closest(".plot, #readout") || stopReading());
}

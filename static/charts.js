// Draws the history charts, with one crosshair across them all.
import { fromWall, serverNow, toWall } from "./clock.js";

const MARGIN = { l: 56, r: 10, t: 6, b: 24 };
const LIGHT = ["#1f66c9", "#c77400", "#8a4fc7", "#0f8a80", "#c2417a", "#6b7d12", "#8a5a3c", "#5b6b82"];
const DARK = ["#6aa9ff", "#f0a93c", "#c197f5", "#45cfc2", "#f583b4", "#b5c94a", "#d3a184", "#9fb0c8"];
const STATES = ["open", "throttled", "gated"];
const FORMATS = { bytes: [".3~s", "B"], seconds: [".3~s", "s"], "per second": [".3~r", "/s"], share: [".0%", ""], "": [",.3~r", ""] };

let loading;
const loadPlotly = (src) =>
  (loading ??= new Promise((onload) => document.head.append(Object.assign(document.createElement("script"), { src, onload }))));

// Plotly reads a little HTML in names, and tenants choose their own.
const escaped = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function theme(holder) {
  const style = getComputedStyle(holder.closest(".card"));
  const dark = Number(style.color.match(/\d+/)[0]) > 128;
  return {
    ink: style.color,
    card: style.backgroundColor,
    line: style.borderTopColor,
    font: style.fontFamily,
    series: dark ? DARK : LIGHT,
    states: dark ? ["#25503e", "#c9922f", "#f0737c"] : ["#cfe9db", "#dda032", "#b3202c"],
  };
}

function lineTraces(chart, history, x, look) {
  const [format, suffix] = FORMATS[chart.unit];
  return chart.lines.map((line, index) => {
    const slot = line.priority === null ? index : history.priorities.indexOf(line.priority);
    const color = line.name === "saturation" ? look.ink : look.series[slot % look.series.length];
    const alone = (value, at) => value !== null && (line.values[at - 1] ?? null) === null && (line.values[at + 1] ?? null) === null;
    const dots = line.values.some(alone);
    return {
      x,
      y: line.values,
      name: escaped(line.name),
      mode: dots ? "lines+markers" : "lines",
      marker: { size: dots ? line.values.map((value, at) => (alone(value, at) ? 5 : 0)) : 0 },
      line: { color, width: 1.6, dash: line.dashed ? "dash" : "solid" },
      hovertemplate: `%{y:${format}}${suffix}`,
    };
  });
}

// One bar for each stretch of a state. A heatmap would need data: images, which the page's policy forbids.
function stripTraces(chart, history, x, look) {
  return STATES.map((name, state) => {
    const bars = { y: [], base: [], x: [] };
    for (const line of chart.lines) {
      line.values.forEach((value, at) => {
        if (value !== state) return;
        if (line.values[at - 1] !== state) {
          bars.y.push(line.name);
          bars.base.push(x[at]);
          bars.x.push(0);
        }
        bars.x[bars.x.length - 1] += history.seconds_per_point * 1000;
      });
    }
    return { ...bars, type: "bar", orientation: "h", marker: { color: look.states[state] }, hovertemplate: `%{y}: ${name}<extra></extra>` };
  });
}

function layout(chart, history, look, wide) {
  const strip = chart.unit === "state";
  const [tickformat, ticksuffix] = FORMATS[chart.unit] ?? [];
  const mark = (time, dash) => ({ type: "line", x0: toWall(time), x1: toWall(time), yref: "paper", y0: 0, y1: 1, opacity: 0.45, line: { color: look.ink, width: 1, dash } });
  const marks = history.marks.slice(0, 60).map(({ time }) => mark(time, "dot"));
  return {
    height: strip ? 36 + 18 * chart.lines.length : wide ? 220 : 140,
    margin: MARGIN,
    font: { color: look.ink, family: look.font, size: 11 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    barmode: "overlay",
    hovermode: strip ? "closest" : "x unified",
    hoverlabel: { bgcolor: look.card, bordercolor: look.line, font: { color: look.ink }, namelength: 40 },
    xaxis: { type: "date", range: [toWall(history.start), toWall(history.end)], showgrid: false, showspikes: false, tickangle: 0, nticks: wide ? 10 : 5, tickformat: history.end - history.start > 86400 ? "%b %d %H:%M" : history.end - history.start > 500 ? "%H:%M" : "%H:%M:%S", hoverformat: "%Y-%m-%d %H:%M:%S" },
    yaxis: strip
      ? { type: "category", categoryarray: chart.lines.map((line) => line.name), autorange: "reversed", fixedrange: true, showgrid: false, ticks: "", tickfont: { size: 10 } }
      : { rangemode: "tozero", fixedrange: true, gridcolor: look.line, zeroline: false, nticks: 5, tickformat, ticksuffix },
    shapes: document.querySelector("#pulse[data-frozen]") ? [...marks, mark(serverNow(), "solid")] : marks,
  };
}

function legend(entries) {
  return entries.map(([name, color, dashed]) => {
    const swatch = element("i");
    Object.assign(swatch.style, { borderColor: color, borderTopStyle: dashed ? "dotted" : "solid" });
    const entry = element("span");
    entry.append(swatch, name);
    return entry;
  });
}

function createFigure(holder, wide, actions) {
  const figure = element("figure", { className: wide ? "wide" : "" });
  const plot = element("div", { className: "plot" });
  plot.append(element("div", { className: "canvas", role: "img" }), element("div", { className: "crosshair", hidden: true }));
  figure.append(element("figcaption"), plot, element("div", { className: "key" }));
  const share = (event) => (event.clientX - plot.getBoundingClientRect().left - MARGIN.l) / (plot.clientWidth - MARGIN.l - MARGIN.r);
  const cross = (at) => {
    for (const line of holder.querySelectorAll(".crosshair")) {
      line.hidden = !(at >= 0 && at <= 1);
      line.style.left = `${MARGIN.l + at * (line.parentElement.clientWidth - MARGIN.l - MARGIN.r)}px`;
    }
  };
  plot.addEventListener("pointermove", (event) => cross(share(event)));
  plot.addEventListener("pointerleave", () => cross(-1));
  holder.append(figure);
  figure.listen = (canvas) => {
    canvas.on("plotly_click", ({ points }) => actions.travel(fromWall(points[0].base ?? points[0].x)));
    canvas.on("plotly_relayout", (change) => {
      if (change["xaxis.range[0]"]) actions.zoom(fromWall(change["xaxis.range[0]"]), fromWall(change["xaxis.range[1]"]));
    });
  };
  return figure;
}

// The figures take their places at once, so that the page does not move when Plotly arrives.
export function placeCharts(holder, history, actions) {
  const [look, x] = [theme(holder), history.times.map(toWall)];
  const drawings = history.charts.map((chart, index) => {
    const [wide, strip] = [index < 2, chart.unit === "state"];
    const figure = holder.children[index] ?? createFigure(holder, wide, actions);
    const canvas = figure.querySelector(".canvas");
    const traces = strip ? stripTraces(chart, history, x, look) : lineTraces(chart, history, x, look);
    const entries = strip ? STATES.map((name, at) => [name, look.states[at]]) : chart.lines.map((line, at) => [line.name, traces[at].line.color, line.dashed]);
    const frame = layout(chart, history, look, wide);
    figure.hidden = !chart.lines.length;
    canvas.style.height = `${frame.height}px`;
    figure.querySelector("figcaption").textContent = canvas.ariaLabel = chart.title;
    figure.querySelector(".key").replaceChildren(...legend(entries));
    return () => {
      if (figure.hidden) return;
      const first = !canvas.on;
      Plotly.react(canvas, traces, frame, { displayModeBar: false, responsive: true, doubleClick: false, showTips: false });
      if (first) figure.listen(canvas);
    };
  });
  return async () => {
    await loadPlotly(actions.script);
    drawings.forEach((draw) => draw());
  };
}

// Turns a chart of flowcontrol/history/charts.py into Plotly's traces and layout, its key, and its values as text.
// A chart is either lines, each perhaps with a range around it, or a "strip" that shows each band's state over time.
import { DAY, pulse, showsThePast, toWall } from "../core/clock.js";

// The left margin holds a strip's names of bands.
export const MARGIN = { l: 76, r: 12, t: 4 };
const LONGEST_BAND_NAME = 12;

// A strip's values are indexes into this.
const STATES = ["open", "throttled", "gated"];
const LIGHT = {
  series: ["#1f66c9", "#8a4fc7", "#0f8a80", "#c77400", "#c2417a", "#6b7d12", "#8a5a3c", "#5b6b82"],
  losses: ["#b3202c", "#e08a1e", "#7d3c98", "#8a5a3c", "#e0609a", "#5b6b82", "#a89a10", "#1a7f9c", "#2b2f77"],
  states: ["#cfe9db", "#dda032", "#cf5560"],
};
const DARK = {
  series: ["#6aa9ff", "#c197f5", "#45cfc2", "#f0a93c", "#f583b4", "#b5c94a", "#d3a184", "#9fb0c8"],
  losses: ["#f0737c", "#f0a93c", "#b58ae0", "#c9a58c", "#ffb3d4", "#9fb0c8", "#d9d055", "#55bfdc", "#7f86f0"],
  states: ["#25503e", "#c9922f", "#c4565e"],
};

const digits = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const secondsText = (value) => (value < 1 ? `${digits(value * 1000)} ms` : `${digits(value)} s`);
const BYTES = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
// `format` and `suffix` are for the axis, and the formats are d3's.
// A chart with no value above `noise` (by default 0) has an axis up to `flatTop` (by default 1).
const UNITS = {
  // On an axis up to one byte, half of it would be "500mB".
  bytes: { format: ".3~s", suffix: "B", text: (value) => `${BYTES.format(value).replace("B", "G")}B`, flatTop: 1000 },
  // Microseconds of noise must not fill a chart.
  seconds: { format: ".3~s", suffix: "s", text: secondsText, noise: 0.001, flatTop: 0.002 },
  "per second": { format: ",.3~r", suffix: "/s", text: (value) => `${digits(value)}/s` },
  share: { format: ".0%", suffix: "", text: (value) => `${Math.round(value * 100)}%` },
  "": { format: ",.3~r", suffix: "", text: (value) => value.toLocaleString("en") },
};
const HEIGHTS = { lead: 160, under: 76, alone: 120, stripRow: 14, times: 22, noTimes: 6 };
const IDLE = { name: "gated, nothing waits", color: "#98a1ae" };
const GATED = STATES.indexOf("gated");
const DOT_SIZE = 5;
const RANGE_OPACITY = 0.2;
// Of the distance between two rows of a strip.
const ROW_HEIGHT = 0.8;
// A state that only a point's peak shows is drawn with this share, so that no short spike is lost.
const LEAST_SHARE = 0.12;
// More marks than this would hide the lines.
const MOST_MARKS = 40;
// In a shorter range, two ticks may fall in the same minute.
const SECONDS_SHOWN_UP_TO = 500;
const PIXELS_PER_TICK = 100;

const isStrip = (chart) => chart.unit === "state";

// Plotly reads a little HTML in names, which come from the cluster.
const escaped = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);

// The colours and font of the card that the charts stand on.
export function themeOf(holder) {
  const style = getComputedStyle(holder.closest(".card"));
  const [red] = style.color.match(/\d+/);
  const inkIsLight = Number(red) > 128;
  return { ink: style.color, line: style.borderTopColor, font: style.fontFamily, ...(inkIsLight ? DARK : LIGHT) };
}

const stateColor = (line, state, theme) => (line.is_idle && state === GATED ? IDLE.color : theme.states[state]);

// A band has the same colour in every chart, except where its lines are stacked and each needs its own.
// A strip's colour is that of its state at an index.
export function colorOf(line, chart, history, theme, index) {
  if (isStrip(chart)) return stateColor(line, line.values[index], theme) ?? "transparent";
  if (line.name === "saturation") return theme.ink;
  const place = chart.lines.indexOf(line);
  if (chart.stacked && chart.topic === "gate") return theme.losses[place % theme.losses.length];
  const slot = line.priority === null ? place : history.priorities.indexOf(line.priority);
  return theme.series[slot % theme.series.length];
}

function stateText(line, index) {
  const worst = line.values[index];
  if (!line.shares || line.shares[worst][index] === 1) return STATES[worst];
  const parts = STATES.map((name, state) => {
    const share = line.shares[state][index];
    if (share) return `${name} ${Math.max(1, Math.round(share * 100))}%`;
    return state === worst ? `${name} briefly` : "";
  });
  return parts.slice(1).filter(Boolean).reverse().join(", ") || STATES[worst];
}

function bucketText(low, high, text) {
  if (high === null) return `over ${text(low)}`;
  return low === 0 ? `up to ${text(high)}` : `${text(low)} to ${text(high)}`;
}

export function textOf(line, chart, index) {
  const value = line.values[index];
  if (value === null) return "no data";
  if (isStrip(chart)) return stateText(line, index);
  const { text } = UNITS[chart.unit];
  if (!line.low) return text(value);
  const [low, high] = [line.low[index], line.high[index]];
  if (chart.bucketed) return bucketText(low, high, text);
  return low === null || low === high ? text(value) : `${text(value)} (${text(low)} to ${text(high)})`;
}

// A sample between two gaps makes no line, so it is drawn as a dot.
function dotSizes(values) {
  const isKnown = (index) => Number.isFinite(values[index]);
  const isAlone = (index) => isKnown(index) && !isKnown(index - 1) && !isKnown(index + 1);
  return values.map((_, index) => (isAlone(index) ? DOT_SIZE : 0));
}

function lineTrace(line, color, x) {
  const sizes = dotSizes(line.values);
  const hasDots = sizes.includes(DOT_SIZE);
  return {
    x,
    y: line.values,
    mode: hasDots ? "lines+markers" : "lines",
    marker: { size: hasDots ? sizes : 0 },
    line: { color, width: line.dashed ? 1.3 : 1.8, dash: line.dashed ? "dash" : "solid" },
  };
}

// The first and last index of each run of points that pass a test.
function runsOf(count, passes) {
  const runs = [];
  for (let index = 0; index < count; index += 1) {
    if (!passes(index)) continue;
    if (runs.at(-1)?.last === index - 1) runs.at(-1).last = index;
    else runs.push({ first: index, last: index });
  }
  return runs;
}

// One outline for each run, along its highs and back along its lows. A fill between two lines would cross the gaps.
function rangeTrace(line, color, x) {
  const isKnown = (index) => line.low[index] !== null && line.high[index] !== null;
  const outline = { x: [], y: [] };
  for (const { first, last } of runsOf(x.length, isKnown)) {
    const run = (values) => values.slice(first, last + 1);
    outline.x.push(...run(x), ...run(x).reverse(), null);
    outline.y.push(...run(line.high), ...run(line.low).reverse(), null);
  }
  // The edge keeps a peak of one point in sight.
  const edge = { width: 2, color };
  return { ...outline, mode: "lines", line: edge, fill: "toself", fillcolor: color, opacity: RANGE_OPACITY };
}

// Bars, because a stacked area would be drawn across a gap as if it were 0.
function stackedTrace(line, color, history, x) {
  const known = x.map((_, index) => index).filter((index) => line.values[index] > 0);
  return {
    type: "bar",
    x: known.map((index) => x[index]),
    y: known.map((index) => line.values[index]),
    width: history.seconds_per_point * 1000,
    offset: 0,
    marker: { color },
  };
}

// How much of a row's height each state takes at a point.
function heightsAt(line, index) {
  const worst = line.values[index];
  const shares = STATES.map((_, state) => line.shares?.[state][index] ?? 0);
  if (worst === null) return shares;
  shares[worst] = Math.max(shares[worst], LEAST_SHARE);
  const sum = shares.reduce((total, share) => total + share);
  return shares.map((share) => share / sum);
}

// Neighbouring points that look alike make one stretch.
function stretchesOf(line, row) {
  const stretches = [];
  line.values.forEach((_, index) => {
    const heights = heightsAt(line, index);
    if (String(heights) === String(stretches.at(-1)?.heights)) stretches.at(-1).points += 1;
    else stretches.push({ line, row, heights, first: index, points: 1 });
  });
  return stretches;
}

// One bar for each stretch of a state, the worst state lowest. A heatmap would need data: images, which are forbidden.
function stateTrace(state, all, history, theme, x) {
  const stretches = all.filter(({ heights }) => heights[state] > 0);
  const above = (heights) => heights.slice(0, state).reduce((total, height) => total + height, 0);
  return {
    type: "bar",
    orientation: "h",
    y: stretches.map(({ row }) => row),
    offset: stretches.map(({ heights }) => (above(heights) - 0.5) * ROW_HEIGHT),
    width: stretches.map(({ heights }) => heights[state] * ROW_HEIGHT),
    base: stretches.map(({ first }) => x[first]),
    x: stretches.map(({ points }) => points * history.seconds_per_point * 1000),
    marker: { color: stretches.map(({ line }) => stateColor(line, state, theme)), line: { width: 0 } },
  };
}

export function tracesOf(chart, history, theme) {
  const x = history.times.map(toWall);
  if (isStrip(chart)) {
    const stretches = chart.lines.flatMap(stretchesOf);
    return STATES.map((_, state) => stateTrace(state, stretches, history, theme, x));
  }
  const color = (line) => colorOf(line, chart, history, theme);
  if (chart.stacked) return chart.lines.map((line) => stackedTrace(line, color(line), history, x));
  // The first line is the main one, and the last trace is drawn on top.
  const lines = chart.lines.toReversed();
  const ranges = lines.filter((line) => line.low).map((line) => rangeTrace(line, color(line), x));
  return [...ranges, ...lines.map((line) => lineTrace(line, color(line), x))];
}

export function keyOf(chart, history, theme) {
  if (isStrip(chart)) {
    const isIn = (line, state) => line.values.includes(state) || line.shares?.[state].some(Boolean);
    const isIdle = (line, state) => line.is_idle && state === GATED;
    const occurs = (state) => chart.lines.some((line) => isIn(line, state) && !isIdle(line, state));
    const key = STATES.map((name, state) => ({ name, color: theme.states[state] })).filter((_, state) => occurs(state));
    return chart.lines.some((line) => line.is_idle && isIn(line, GATED)) ? [...key, IDLE] : key;
  }
  return chart.lines.map((line) => ({ ...line, color: colorOf(line, chart, history, theme) }));
}

// What a chart's caption says beside its title.
export function noteOf(chart) {
  const remarks = chart.lines.filter((line) => line.remark).map((line) => `${line.name} ${line.remark}`);
  return remarks.length ? `Of the time: ${remarks.join("; ")}.` : chart.note;
}

function tickFormat(seconds) {
  if (seconds > DAY) return "%b %d %H:%M";
  return seconds > SECONDS_SHOWN_UP_TO ? "%H:%M" : "%H:%M:%S";
}

function timeAxis(history, { hasTimes, width }) {
  return {
    type: "date",
    range: [toWall(history.start), toWall(history.end)],
    showgrid: false,
    showticklabels: hasTimes,
    ticklabelstandoff: 5,
    tickangle: 0,
    nticks: Math.max(3, Math.floor(width / PIXELS_PER_TICK)),
    tickformat: tickFormat(history.end - history.start),
  };
}

function bandAxis(chart) {
  const short = (name) => (name.length > LONGEST_BAND_NAME ? `${name.slice(0, LONGEST_BAND_NAME - 1)}…` : name);
  return {
    type: "linear",
    range: [chart.lines.length - 0.5, -0.5],
    tickvals: chart.lines.map((_, row) => row),
    ticktext: chart.lines.map((line) => `${escaped(short(line.name))} `),
    showgrid: false,
    zeroline: false,
    tickfont: { size: 10 },
  };
}

function valueAxis(chart, theme, { size }) {
  const { format, suffix, noise = 0, flatTop = 1 } = UNITS[chart.unit];
  const isFlat = !chart.lines.some((line) => [...line.values, ...(line.high ?? [])].some((value) => value > noise));
  return {
    type: "linear",
    ...(isFlat ? { range: [0, flatTop] } : { rangemode: "tozero" }),
    gridcolor: theme.line,
    zerolinecolor: theme.line,
    nticks: size === "lead" ? 6 : 4,
    tickformat: format,
    ticksuffix: `${suffix} `,
  };
}

function verticalLine(time, line, opacity) {
  const x = toWall(time);
  return { type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, opacity, line };
}

// A dotted line at each change, and a solid one at the moment that a page of the past shows.
function marks(history, theme) {
  const dotted = { color: theme.ink, width: 1, dash: "dot" };
  const lines = history.marks.slice(0, MOST_MARKS).map(({ time }) => verticalLine(time, dotted, 0.4));
  if (showsThePast()) lines.push(verticalLine(pulse(), { color: theme.series[0], width: 2 }, 1));
  return lines;
}

// `role` has the chart's `size` (a key of HEIGHTS), its `width` in pixels, and whether it `hasTimes` under it.
export function layoutOf(chart, history, theme, role) {
  const bottom = role.hasTimes ? HEIGHTS.times : HEIGHTS.noTimes;
  const body = isStrip(chart) ? HEIGHTS.stripRow * chart.lines.length : HEIGHTS[role.size];
  return {
    width: role.width,
    height: MARGIN.t + body + bottom,
    margin: { ...MARGIN, b: bottom },
    font: { color: theme.ink, family: theme.font, size: 11 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    barmode: chart.stacked ? "stack" : "overlay",
    bargap: 0,
    xaxis: timeAxis(history, role),
    yaxis: isStrip(chart) ? bandAxis(chart) : valueAxis(chart, theme, role),
    shapes: marks(history, theme),
  };
}

// The pool page's parts that load on demand: history and pods. The URL holds the range.
import { placeCharts } from "./charts.js";
import { fromWall, iso, toWall } from "./clock.js";
import { isFlowing } from "./live.js";

const REFRESH_SECONDS = 15;
const section = document.getElementById("history");
const body = document.getElementById("history-body");
const query = () => new URLSearchParams(location.search);
let inView = false;

async function load(element) {
  const asked = location.search;
  const response = await fetch(element.dataset.url + asked, { headers: { "HX-Request": "true" } }).catch(() => null);
  if (!response || asked !== location.search) return;
  await htmx.swap({ sourceElement: element, target: element, swap: "innerMorph", text: await response.text() });
}

function draw() {
  const [data, holder] = [document.getElementById("history-data"), document.getElementById("charts")];
  if (!data) return;
  const history = JSON.parse(data.textContent);
  if (!document.getElementById("other-times").open) {
    for (const [name, time] of [["from", history.start], ["to", history.end], ["at", history.end]]) {
      section.querySelector(`input[name=${name}]`).value = toWall(time);
    }
  }
  const drawCharts = holder && placeCharts(holder, history, { script: section.dataset.plotly, zoom, travel });
  if (inView) drawCharts?.();
}

async function showRange() {
  const chosen = query().has("from") ? "" : (query().get("range") ?? "15m");
  for (const link of section.querySelectorAll("[data-range]")) link.ariaCurrent = link.dataset.range === chosen ? "true" : null;
  document.getElementById("download").search = location.search;
  body.ariaBusy = "true";
  await load(body);
  body.ariaBusy = null;
  draw();
}

function withParameters(changes) {
  const parameters = query();
  for (const [name, value] of Object.entries(changes)) value ? parameters.set(name, value) : parameters.delete(name);
  return `?${parameters}`.replaceAll("%3A", ":");
}

function setRange(changes) {
  history.pushState(null, "", withParameters({ range: null, from: null, to: null, ...changes }));
  showRange();
}

const zoom = (start, end) => setRange({ from: iso(start), to: iso(Math.max(end, start + 30)) });
const travel = (time) => location.assign(withParameters({ at: iso(time) }));

section.addEventListener("click", (event) => {
  if (!event.target.dataset.range) return;
  event.preventDefault();
  setRange({ range: event.target.dataset.range });
});
section.addEventListener("submit", (event) => {
  event.preventDefault();
  const { from, to, at } = event.target.elements;
  if (at) travel(fromWall(at.value));
  else setRange({ from: iso(fromWall(from.value)), to: iso(fromWall(to.value)) });
});
addEventListener("popstate", showRange);
document.addEventListener("poolwatch:restyle", draw);

// Plotly is several megabytes, so it waits until a chart is about to be seen.
new IntersectionObserver(
  (entries) => {
    inView = entries.at(-1).isIntersecting;
    draw();
  },
  { rootMargin: "200px" },
).observe(section);

addEventListener("DOMContentLoaded", () => {
  const pods = document.getElementById("pods");
  showRange();
  load(pods);
  setInterval(() => {
    if (!isFlowing() || document.hidden) return;
    load(pods);
    if (inView && !query().has("to") && !body.matches(":hover, :focus-within")) load(body).then(draw);
  }, REFRESH_SECONDS * 1000);
});

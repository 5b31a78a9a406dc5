// Keeps each part that loads on demand in step with the screen. See templates/parts/on_demand.html.
// A part is read when it comes into sight, when the URL's query changes, and as the page's moment moves on.
import { drawCharts } from "../charts/charts.js";
import { pulse } from "../core/clock.js";
import { isAnswer, isRetrying } from "../core/fragments.js";
import { isDragging } from "../charts/gestures.js";
import { isHeld, isPaused } from "../core/live.js";
import { screenQuery } from "../core/view.js";

// The server's SHARED_SECONDS. The pulse stops while the page is paused or cut off, and so the parts do too.
const REFRESH_SECONDS = 15;

// For each part, what it shows and what it has asked for.
const states = new Map([...document.querySelectorAll("[data-part]")].map((part) => [part, {}]));

const screen = () => ({ search: location.search, pulse: pulse(), held: isHeld(), paused: isPaused() });

const refreshSeconds = (part) =>
  Number(part.querySelector("[data-refresh-seconds]")?.dataset.refreshSeconds ?? REFRESH_SECONDS);

function isDue(part, { shown, asked, tried }) {
  if (asked) return asked.search !== location.search;
  if (isRetrying(part) && tried.search === location.search) return false;
  if (shown?.search !== location.search || shown.paused !== isPaused()) return true;
  if (shown.held && !isHeld()) return true;
  // The demo's clock goes back when it loops.
  return Math.abs(pulse() - shown.pulse) >= refreshSeconds(part) && !isDragging();
}

function loadWhatIsDue() {
  if (document.hidden) return;
  for (const [part, state] of states) {
    // A long range would otherwise stay behind for minutes after the page has caught up.
    if (state.shown && isHeld()) state.shown.held = true;
    if (part.isConnected && !part.closest("[hidden]") && isDue(part, state)) htmx.trigger(part, "refresh");
  }
}

function addQuery({ detail }) {
  const own = new URL(detail.path, location);
  detail.path = `${own.pathname}?${new URLSearchParams([...screenQuery(), ...own.searchParams])}`;
}

function onRequest(part, state, xhr) {
  state.asked = { ...screen(), xhr };
  if (state.shown?.search !== location.search) part.ariaBusy = "true";
}

function onEnd(part, state, xhr) {
  if (state.asked?.xhr !== xhr) return;
  const answered = isAnswer(xhr);
  if (answered) state.shown = state.asked;
  state.tried = state.asked;
  state.asked = null;
  part.ariaBusy = null;
  if (answered) drawCharts(part);
}

function watch(part, state) {
  const on = (type, handle) => part.addEventListener(type, (event) => event.target === part && handle(event));
  on("htmx:configRequest", addQuery);
  on("htmx:beforeSend", ({ detail }) => onRequest(part, state, detail.xhr));
  on("htmx:afterRequest", ({ detail }) => onEnd(part, state, detail.xhr));
}

function onViewChange() {
  for (const [part, state] of states) {
    if (state.shown?.search === location.search) delete part.dataset.unanswered;
  }
  // After the tabs have shown their panel.
  setTimeout(loadWhatIsDue);
}

states.forEach((state, part) => watch(part, state));
document.addEventListener("poolwatch:view", onViewChange);
document.addEventListener("poolwatch:access-regained", () => states.forEach((state) => (state.shown = null)));

// On the window, this runs after htmx has read the page.
addEventListener("DOMContentLoaded", () => {
  loadWhatIsDue();
  setInterval(loadWhatIsDue, 1000);
});

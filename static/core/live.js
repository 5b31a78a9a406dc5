// Says whether the figures on the page are current, and lets the reader pause them.
import { duration } from "./clock.js";
import { reconnect } from "./socket.js";

// The close codes of dashboard/live/consumers.py.
const ACCESS_LOST = 4403;
const OVER_QUOTA = 4429;
// A connection that is back within this time is not worth an alarm.
const GRACE_MS = 2000;

const badge = document.getElementById("connection");
const pauseButton = document.getElementById("pause");
const banner = document.getElementById("offline");

const state = {
  connected: false,
  disconnectedAt: Date.now(),
  closeCode: null,
  denied: false,
  paused: false,
  updatedAt: Date.now(),
};

const isCutOff = () => !state.connected && Date.now() - state.disconnectedAt > GRACE_MS;

export const isPaused = () => state.paused;

// Whether the figures have stopped at the last pulse, although the URL asks for the present.
export const isHeld = () => Boolean(badge) && (state.paused || isCutOff());

function describe() {
  const age = `The figures are ${duration((Date.now() - state.updatedAt) / 1000)} old.`;
  if (state.denied) {
    const warning = "You may no longer see this. It comes back if the right is granted again.";
    return { tone: "critical", word: "No access", warning };
  }
  if (state.paused) return { tone: "warning", word: "Paused", warning: `Paused. ${age}` };
  if (state.connected) return describeSources();
  if (!isCutOff()) return { tone: "unknown", word: "Connecting" };
  const overQuota = state.closeCode === OVER_QUOTA;
  const cause = overQuota ? "Too many pages are open; close some." : "The connection to Poolwatch is lost.";
  return { tone: "critical", word: "Disconnected", warning: `${cause} ${age} Reconnecting…` };
}

function describeSources() {
  if (document.querySelector("#sources .recording")) return { tone: "info", word: "Recording" };
  const find = (selector) => document.querySelector(`#sources ${selector}`);
  const notice = find('[data-tone="critical"]') ?? find("[data-badge]");
  if (notice) return { tone: notice.dataset.tone, word: notice.dataset.badge };
  return { tone: "ok", word: "Live" };
}

function show() {
  const { tone, word, warning = "" } = describe();
  badge.className = `badge ${tone}`;
  if (badge.textContent !== word) badge.textContent = word;
  banner.className = `notice ${tone}`;
  // The age changes every second, which a screen reader should not be made to read out.
  banner.ariaLive = banner.hidden ? "assertive" : "off";
  banner.hidden = !warning;
  banner.textContent = warning;
}

function onMessage(event) {
  if (state.denied) document.dispatchEvent(new Event("poolwatch:access-regained"));
  state.connected = true;
  state.closeCode = null;
  state.denied = false;
  if (state.paused) event.preventDefault();
  else state.updatedAt = Date.now();
  show();
}

function onClose({ detail }) {
  if (state.connected) state.disconnectedAt = Date.now();
  state.connected = false;
  state.closeCode = detail.event.code;
  if (state.closeCode === ACCESS_LOST && !state.denied) onAccessLost();
  show();
}

function onAccessLost() {
  state.denied = true;
  for (const part of document.querySelectorAll("[data-live]")) part.replaceChildren();
  // An emptied page has nothing to hold still.
  setPaused(false);
  document.dispatchEvent(new Event("poolwatch:access-lost"));
  // The same viewer may have signed in afresh in another tab.
  reconnect();
}

// A connection that has gone silent has used up its grace.
function onSilence() {
  state.connected = false;
  state.disconnectedAt = 0;
  show();
}

// A hidden tab has no connection, so it starts afresh when it is seen again.
function onVisibilityChange() {
  state.connected = false;
  state.disconnectedAt = Date.now();
  show();
}

function setPaused(paused) {
  state.paused = paused;
  pauseButton.textContent = paused ? "Resume" : "Pause";
}

function togglePause() {
  setPaused(!state.paused);
  // Messages carry only what changed, so a new connection has to bring the whole state.
  if (!state.paused) reconnect();
  document.dispatchEvent(new Event("poolwatch:pause"));
  show();
}

// A page that shows the past has no socket, and no badge.
if (badge) {
  document.addEventListener("htmx:wsBeforeMessage", onMessage);
  document.addEventListener("htmx:wsAfterMessage", show);
  document.addEventListener("htmx:wsClose", onClose);
  document.addEventListener("poolwatch:silent", onSilence);
  document.addEventListener("poolwatch:signed-out", onSilence);
  document.addEventListener("visibilitychange", onVisibilityChange);
  pauseButton.addEventListener("click", togglePause);
  setInterval(show, 1000);
}

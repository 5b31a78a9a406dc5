// The socket's state in words, the pause button, and a watch for a connection that has gone silent.
import { length } from "./clock.js";

const SILENT_SECONDS = 13;
const ACCESS_LOST = 4403;
const OVER_QUOTA = 4429;

const badge = document.getElementById("connection");
const button = document.getElementById("pause");
const banner = document.getElementById("offline");
const state = { connection: null, open: false, paused: false, shownAt: Date.now(), heardAt: Date.now(), refusal: "", denied: false };

export const isFlowing = () => Boolean(badge) && state.open && !state.paused;

function show() {
  const age = length((Date.now() - state.shownAt) / 1000);
  const lost = !state.open && Date.now() - state.heardAt > 2000;
  let [tone, word, warning] = state.open ? ["ok", "Live", ""] : ["unknown", "Connecting", ""];
  if (state.denied) [tone, word, warning] = ["critical", "No access", "You were signed out or may no longer see this. Reload the page."];
  else if (state.paused) [tone, word, warning] = ["warning", "Paused", `Paused. The figures are ${age} old.`];
  else if (lost) [tone, word, warning] = ["critical", "Disconnected", `${state.refusal || "The connection to Poolwatch is lost."} The figures are ${age} old. Reconnecting…`];
  else if (state.open && document.querySelector("#sources .critical")) [tone, word] = ["critical", "Source down"];
  else if (state.open && document.querySelector("#sources .recording")) [tone, word] = ["info", "Recording"];
  badge.className = `badge ${tone}`;
  if (badge.textContent !== word) badge.textContent = word;
  banner.className = `notice ${tone}`;
  // The age changes every second, which a screen reader should not be made to read out.
  banner.ariaLive = banner.hidden ? "assertive" : "off";
  banner.hidden = !warning;
  banner.textContent = warning;
}

// A dead socket's closing handshake can take a minute, so hx-ws is told at once.
function reconnect() {
  const socket = state.connection?.socket;
  if (socket?.readyState > WebSocket.OPEN || !socket) return;
  socket.close();
  socket.dispatchEvent(new CloseEvent("close"));
}

if (badge) {
  document.addEventListener("htmx:before:ws:connection", ({ detail }) => (state.connection = detail.connection));
  document.addEventListener("htmx:before:ws:message", ({ detail }) => {
    // A search that was typed while the server was away.
    const search = document.querySelector("form[role=search]");
    const shown = new URLSearchParams(location.search).get("q") ?? "";
    if (!state.open && search && search.elements.q.value !== shown) search.requestSubmit();
    Object.assign(state, { open: true, heardAt: Date.now(), refusal: "", denied: false });
    if (state.paused) detail.message.cancelled = true;
    else state.shownAt = Date.now();
    show();
  });
  document.addEventListener("htmx:ws:close", ({ detail }) => {
    if (detail.reason !== "closed") return;
    if (state.open) state.heardAt = Date.now();
    state.open = false;
    if (detail.code === OVER_QUOTA) state.refusal = "Too many pages are open; close some.";
    if (detail.code === ACCESS_LOST) {
      state.denied = true;
      for (const part of document.querySelectorAll("[data-live]")) part.replaceChildren();
    }
    show();
  });
  button.addEventListener("click", () => {
    state.paused = !state.paused;
    button.textContent = state.paused ? "Resume" : "Pause";
    // Messages carry only what changed, so a new connection has to bring the whole state.
    if (!state.paused) reconnect();
    show();
  });
  let retriedAt = 0;
  setInterval(() => {
    if (!document.hidden && Date.now() - Math.max(state.heardAt, retriedAt) > SILENT_SECONDS * 1000) {
      [retriedAt, state.open] = [Date.now(), false];
      reconnect();
    }
    show();
  }, 1000);
}

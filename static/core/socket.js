// Keeps the page's one websocket connected. htmx's ws extension opens it, swaps its messages in, and retries after a
// network fault. This adds what the extension lacks: a retry after a refusal, a watch for a connection that has gone
// silent, and no connection while the tab is hidden.
import { viewer } from "./session.js";

// The server sends a heartbeat every five seconds, so this is two missed and some slack.
const SILENT_MS = 13_000;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 5000;
// Pages that were cut off together should not all come back in the same instant.
const RETRY_JITTER = 0.3;

let socket = null;
let socketQuery = "";
// The extension's handle on the socket. It comes with the first open or close event.
let wrapper = null;
let extensionWillRetry = false;
let refusalTimer = null;
let activeAt = Date.now();
let isSignedOut = false;

// A dead socket's closing handshake can take a minute, so nothing waits for it.
function hangUp() {
  clearTimeout(refusalTimer);
  if (!socket) return;
  socket.onclose = null;
  socket.close();
}

// Starts a new connection, whose first message is the whole state.
export function reconnect() {
  if (!extensionWillRetry && !isSignedOut) wrapper?.reconnect();
}

htmx.createWebSocket = (url) => {
  hangUp();
  // The page's URL holds the view, such as the fleet's search, and the socket is asked for the same one.
  const address = new URL(url);
  address.search = location.search;
  if (viewer) address.searchParams.set("viewer", viewer);
  socket = new WebSocket(address);
  socketQuery = location.search;
  extensionWillRetry = false;
  activeAt = Date.now();
  return socket;
};

htmx.config.wsReconnectDelay = (failures) => {
  extensionWillRetry = true;
  const delay = Math.min(FIRST_RETRY_MS * 2 ** failures, LONGEST_RETRY_MS);
  return delay * (1 - RETRY_JITTER * Math.random());
};

document.addEventListener("htmx:wsOpen", ({ detail }) => {
  wrapper = detail.socketWrapper;
  if (document.hidden) hangUp();
  else if (socketQuery !== location.search) reconnect();
});

document.addEventListener("htmx:wsClose", ({ detail }) => {
  wrapper = detail.socketWrapper;
  // Rights may be granted again, and other pages closed.
  if (!extensionWillRetry) refusalTimer = setTimeout(reconnect, LONGEST_RETRY_MS);
});

document.addEventListener("htmx:wsBeforeMessage", () => {
  activeAt = Date.now();
});

document.addEventListener("htmx:replacedInHistory", reconnect);

document.addEventListener("poolwatch:signed-out", () => {
  isSignedOut = true;
  hangUp();
});

document.addEventListener("visibilitychange", () => {
  if (!document.hidden) reconnect();
  else if (wrapper) hangUp();
});

setInterval(() => {
  if (document.hidden || Date.now() - activeAt < SILENT_MS) return;
  document.dispatchEvent(new Event("poolwatch:silent"));
  reconnect();
}, 1000);

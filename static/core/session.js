// Empties the page once the viewer whom it was drawn for is no longer signed in, and loads it again when someone is.

// As often as the server checks an open socket.
export const CHECK_MS = 5000;

// The page has this only if someone is signed in.
const signedOut = document.getElementById("signed-out");
// Tabs share a cookie, so a page that loads in one may mean a sign-in or a sign-out for all.
const otherTabs = new BroadcastChannel("poolwatch.session");

export const viewer = signedOut?.dataset.viewer;
export let isCleared = false;

// Puts a template in place of the page's content. `outside` selects what else must go.
export function emptyPage(template, title, outside) {
  // Whatever the cause, the socket stops as it does at a sign-out.
  document.dispatchEvent(new Event("poolwatch:signed-out"));
  for (const part of document.querySelectorAll(outside)) part.remove();
  document.title = `${title} · Poolwatch`;
  // Through htmx, which ends the requests and the socket of whatever it removes.
  htmx.swap("#main", template.innerHTML, { swapStyle: "innerHTML" });
}

function clear() {
  if (isCleared) return;
  isCleared = true;
  emptyPage(signedOut, "Signed out", "[data-signed-in]");
}

// The viewer's mark, null for nobody, or undefined if the server cannot say.
async function askWhoIsSignedIn() {
  try {
    const options = { redirect: "manual", signal: AbortSignal.timeout(3 * CHECK_MS) };
    const response = await fetch(signedOut.dataset.ask, options);
    // Poolwatch leads a stranger to its sign-in page. A proxy may do the same, or refuse.
    if (response.type === "opaqueredirect" || [401, 403].includes(response.status)) return null;
    return (await response.json()).viewer;
  } catch {
    return undefined;
  }
}

async function check() {
  const current = await askWhoIsSignedIn();
  if (current === undefined) return;
  if (current !== viewer) clear();
  if (current && isCleared) location.reload();
}

async function keepChecking() {
  await check();
  setTimeout(keepChecking, CHECK_MS);
}

function nameViewer({ detail }) {
  detail.headers["Poolwatch-Viewer"] = viewer;
}

function onAnswer(event) {
  if (event.detail.xhr.status === 401) check();
}

if (viewer) {
  document.addEventListener("htmx:configRequest", nameViewer);
  document.addEventListener("htmx:beforeOnLoad", onAnswer);
  document.addEventListener("poolwatch:access-lost", check);
  document.addEventListener("visibilitychange", () => document.hidden || check());
  addEventListener("online", check);
  otherTabs.addEventListener("message", check);
  setTimeout(keepChecking, CHECK_MS);
}
otherTabs.postMessage("loaded");

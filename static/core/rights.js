// Empties the page once a right that it rests on is revoked, and loads it again as soon as the viewer may open it.
// Each piece of HTML from the server ends in a comment that lists those rights. See dashboard/access/open_pages.py.
import { CHECK_MS, emptyPage, isCleared, viewer } from "./session.js";

const revoked = document.getElementById("revoked");
const rights = new Set();
let isRevoked = false;

function collect(html) {
  const listed = html.slice(html.lastIndexOf("<!--")).match(/^<!--rights (.*) -->$/);
  for (const right of listed?.[1].split(" ") ?? []) rights.add(right);
}

const ask = (url, options) =>
  fetch(url, {
    headers: { "Poolwatch-Viewer": viewer },
    redirect: "manual",
    signal: AbortSignal.timeout(3 * CHECK_MS),
    ...options,
  });

async function check() {
  // A proxy starts a sign-in for each request of a stranger's, and those push out the one that the user has begun.
  if (isCleared) return;
  if (!isRevoked && rights.size) {
    const answer = await ask(revoked.dataset.ask, { method: "POST", body: [...rights].join(" ") });
    if (answer.ok && (await answer.json()).revoked) {
      isRevoked = true;
      emptyPage(revoked, "No access", "#connection, #pause, #copy-dialog");
    }
  }
  if (isRevoked && (await ask(location.href, { method: "HEAD" })).ok) location.reload();
}

// With no answer the page stays as it is, and asks again.
const tryToCheck = () => check().catch(() => {});

async function keepChecking() {
  await tryToCheck();
  setTimeout(keepChecking, CHECK_MS);
}

if (viewer) {
  if (document.lastChild.nodeType === Node.COMMENT_NODE) collect(`<!--${document.lastChild.data}-->`);
  document.addEventListener("htmx:beforeOnLoad", ({ detail }) => collect(detail.xhr.responseText));
  document.addEventListener("htmx:wsBeforeMessage", ({ detail }) => collect(detail.message));
  document.addEventListener("visibilitychange", () => document.hidden || tryToCheck());
  setTimeout(keepChecking, CHECK_MS);
}

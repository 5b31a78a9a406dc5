// What happens when a part of any page is loaded and Poolwatch does not answer, or is busy: what is on screen stays,
// marked, and the request is sent again. The style sheet words the marks:
//
//   data-unanswered="old"     the part is out of date
//   data-unanswered="other"   it shows something else than was chosen, so its content is hidden
export const RETRY_MS = 3000;

// A proxy's error page is no answer. Poolwatch's own errors are marked, and name their cause.
export const isAnswer = (xhr) => xhr.status > 0 && (xhr.status < 500 || xhr.responseText.includes("data-problem"));

// The timer for each element that is to ask again, and the URL of the answer that each part shows.
const retries = new WeakMap();
const shown = new WeakMap();

export const isRetrying = (element) => retries.has(element);

function stopRetrying(element) {
  clearTimeout(retries.get(element));
  retries.delete(element);
}

function retry(element, ms = RETRY_MS) {
  const send = () => {
    if (!element.isConnected) return;
    if (document.hidden) retry(element);
    else htmx.ajax("GET", element.getAttribute("hx-get"), { source: element }).catch(() => {});
  };
  stopRetrying(element);
  retries.set(element, setTimeout(send, ms));
}

// `data-choice` marks a part whose request says what it is to show, such as a range or a search.
function onEnd({ detail: { xhr, target, requestConfig } }) {
  const { elt: element, verb } = requestConfig;
  const choice = target.hasAttribute("data-choice") ? choiceOf(requestConfig) : "";
  if (isAnswer(xhr)) {
    shown.set(target, choice);
    delete target.dataset.unanswered;
  } else if (verb === "get") {
    target.dataset.unanswered = (shown.get(target) ?? "") === choice ? "old" : "other";
  }
  if (verb !== "get") return;
  const seconds = xhr.getResponseHeader("Retry-After");
  if (!isAnswer(xhr)) retry(element);
  else if (seconds) retry(element, seconds * 1000);
}

// The moment is left out, since a page that is cut off names one without anything new being chosen.
function choiceOf({ parameters }) {
  const chosen = new URLSearchParams([...new URLSearchParams(location.search), ...Object.entries(parameters)]);
  chosen.delete("at");
  return `?${chosen}`;
}

document.addEventListener("htmx:beforeSend", ({ detail }) => stopRetrying(detail.requestConfig.elt));
document.addEventListener("htmx:beforeSwap", ({ detail }) => (detail.shouldSwap &&= isAnswer(detail.xhr)));
for (const type of ["htmx:beforeOnLoad", "htmx:sendError", "htmx:timeout"]) document.addEventListener(type, onEnd);

// What is on screen: the URL's query, and the moment that the figures are of.
//
//   <a data-timed>         leads to the moment and the range on screen
//   <a data-timed="at">    leads to the moment only; any of at, range, from and to may be listed
//   <a data-set="a=1&b=">  changes these parameters of the URL with no reload. An empty value removes one
import { pulse, showsThePast } from "./clock.js";
import { isHeld } from "./live.js";

const TIME_PARAMETERS = ["at", "range", "from", "to"];

export const query = () => new URLSearchParams(location.search);

// The query, with the moment too if the page has stopped at one that the URL does not name.
export function screenQuery() {
  const parameters = query();
  if (!parameters.get("at") && (showsThePast() || isHeld())) parameters.set("at", pulse());
  return parameters;
}

// A query string with some parameters changed. An empty value removes one.
export function withChanges(parameters, changes) {
  const changed = new URLSearchParams(parameters);
  for (const [name, value] of Object.entries(changes)) {
    if (value) changed.set(name, value);
    else changed.delete(name);
  }
  // Colons are legal in a query, and times read better with them.
  return changed.size ? `?${changed}`.replaceAll("%3A", ":") : "";
}

export function timesOf(parameters, names = TIME_PARAMETERS) {
  return Object.fromEntries(names.map((name) => [name, parameters.get(name)]));
}

const announce = () => document.dispatchEvent(new Event("poolwatch:view"));

// Goes to another URL of the same page and the same moment.
export function show(url) {
  if (new URL(url, location).href !== location.href) history.pushState(null, "", url);
  announce();
}

export const change = (changes) => show(location.pathname + withChanges(query(), changes));

// A click with a modifier asks the browser for a new tab or window.
export const isPlainClick = (event) => !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);

function addTimes(link) {
  const names = link.dataset.timed ? link.dataset.timed.split(" ") : TIME_PARAMETERS;
  link.search = withChanges(link.search, timesOf(screenQuery(), names));
  if (link.id !== "what-if") return;
  // While the page names a size, the panel opens on the same traffic, and so gives the same size.
  const sized = new URLSearchParams(document.getElementById("sized-traffic")?.search);
  link.search = withChanges(link.search, timesOf(sized, ["from", "to"]));
}

// An update may put a link back as the server wrote it, so it is completed just before each way of using it.
for (const type of ["pointerover", "pointerdown", "focusin", "click"]) {
  document.addEventListener(type, ({ target }) => target.closest?.("a[data-timed]") && addTimes(target.closest("a")));
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-set]");
  if (!link || !isPlainClick(event)) return;
  event.preventDefault();
  change(Object.fromEntries(new URLSearchParams(link.dataset.set)));
});

document.addEventListener("poolwatch:copy-from", ({ detail }) => {
  detail.search = withChanges(screenQuery(), {});
});

addEventListener("popstate", announce);

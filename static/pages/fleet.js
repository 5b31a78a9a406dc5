// The fleet's search and namespace filter. htmx sends the form, and puts its query in the URL once it is answered.
import { pulse } from "../core/clock.js";
import { isHeld } from "../core/live.js";
import { query, withChanges } from "../core/view.js";

const form = document.querySelector("form[role=search]");
const pools = document.getElementById("pools");

// A paused page is searched as it was when it stopped.
document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (isHeld()) detail.parameters.at = pulse();
});

// The URL goes on asking for the present, to which Resume returns.
document.addEventListener("htmx:beforeHistoryUpdate", ({ detail }) => {
  const asked = new URL(detail.history.path, location);
  detail.history.path = asked.pathname + withChanges(asked.search, { at: query().get("at") });
});

form.addEventListener("htmx:beforeSend", () => (pools.ariaBusy = "true"));
form.addEventListener("htmx:afterRequest", () => (pools.ariaBusy = null));

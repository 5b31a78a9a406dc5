// A live page's figures come from polls of slightly different times. Once it is paused, it is read again as of one
// moment, which is then the same that its summary, its capture and its links are of.
import { isPaused } from "../core/live.js";
import { screenQuery } from "../core/view.js";

const loader = document.getElementById("paused-moment");

function onPause() {
  delete loader.dataset.unanswered;
  if (!isPaused()) return htmx.trigger(loader, "htmx:abort");
  // Links name whole seconds.
  const pulse = document.getElementById("pulse");
  pulse.dataset.now = Math.floor(pulse.dataset.now);
  htmx.trigger(loader, "refresh");
}

loader.addEventListener("htmx:configRequest", (event) => {
  if (isPaused()) event.detail.path += `?${screenQuery()}`;
  else event.preventDefault();
});
document.addEventListener("poolwatch:pause", onPause);

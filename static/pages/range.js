// The controls that choose a range or a moment, in templates/pool/parts/range.html.
import { fromWall, pulse, toWall } from "../core/clock.js";
import { choosePreset, travel, zoom } from "../core/travel.js";
import { isPlainClick, query, withChanges } from "../core/view.js";

const DEFAULT_RANGE = "15m";

const controls = document.getElementById("range");
const otherTimes = document.getElementById("other-times");
const field = (name) => controls.querySelector(`input[name=${name}]`);
const close = () => (otherTimes.open = false);

let shownRange = { start: Number(controls.dataset.start), end: Number(controls.dataset.end) };

function markChosenPreset() {
  const preset = query().has("from") ? null : query().get("range") || DEFAULT_RANGE;
  for (const link of controls.querySelectorAll("[data-range]")) {
    link.ariaCurrent = link.dataset.range === preset ? "true" : null;
    link.href = withChanges(query(), { range: link.dataset.range, from: null, to: null });
  }
  otherTimes.classList.toggle("chosen", !controls.querySelector("[aria-current]"));
}

function fillFields() {
  field("from").value = toWall(shownRange.start);
  field("to").value = toWall(shownRange.end);
  field("at").value = toWall(Math.floor(pulse()));
}

function onSubmit(event) {
  event.preventDefault();
  const { from, to, at } = event.target.elements;
  if (at) return travel(fromWall(at.value), shownRange);
  to.setCustomValidity(fromWall(to.value) > fromWall(from.value) ? "" : "The range must end after it starts.");
  if (!to.reportValidity()) return;
  close();
  zoom(fromWall(from.value), fromWall(to.value));
}

controls.addEventListener("click", (event) => {
  // The fields are filled as they come into sight, and are the reader's from then on.
  if (event.target.closest("summary") && !otherTimes.open) fillFields();
  if (!event.target.dataset.range || !isPlainClick(event)) return;
  event.preventDefault();
  choosePreset(event.target.dataset.range);
});
controls.addEventListener("submit", onSubmit);
controls.addEventListener("input", () => field("to").setCustomValidity(""));
controls.addEventListener("keydown", ({ key }) => key === "Escape" && close());
document.addEventListener("pointerdown", ({ target }) => target.closest("#other-times, .tools") || close());
document.addEventListener("poolwatch:charts-shown", ({ detail }) => (shownRange = detail));
document.addEventListener("poolwatch:view", markChosenPreset);
markChosenPreset();

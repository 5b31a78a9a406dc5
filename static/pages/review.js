// The controls of the review's pages, in templates/review/frame.html.
import { fromWall, iso, toWall } from "../core/clock.js";
import { query, withChanges } from "../core/view.js";

const controls = document.getElementById("range");
const otherTimes = document.getElementById("other-times");
const rangeForm = document.getElementById("range-form");
const choice = document.getElementById("review-form");

function fillFields() {
  rangeForm.elements.from.value = toWall(Math.floor(controls.dataset.start));
  rangeForm.elements.to.value = toWall(Math.floor(controls.dataset.end));
}

function showRange(event) {
  event.preventDefault();
  const { from, to } = rangeForm.elements;
  to.setCustomValidity(fromWall(to.value) > fromWall(from.value) ? "" : "The range must end after it starts.");
  if (!to.reportValidity()) return;
  const range = { from: iso(fromWall(from.value)), to: iso(fromWall(to.value)), range: null, since: null, until: null };
  location.assign(location.pathname + withChanges(query(), range));
}

otherTimes.addEventListener("toggle", () => otherTimes.open && fillFields());
rangeForm.addEventListener("submit", showRange);
rangeForm.addEventListener("input", () => rangeForm.elements.to.setCustomValidity(""));
controls.addEventListener("keydown", ({ key }) => key === "Escape" && (otherTimes.open = false));
choice.addEventListener("change", () => choice.requestSubmit());
// Back would otherwise show this page under the namespace that was chosen on leaving it.
addEventListener("pageshow", () => choice.reset());

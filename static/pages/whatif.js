// The what-if form's own behaviour. Its requests are htmx attributes: see templates/whatif/page.html.
import "./whatif-link.js";

const byId = (id) => document.getElementById(id);
const form = byId("scenario");
const slider = byId("slider");
const saturation = byId("saturation");
// With no pool there is no such checkbox.
const follow = form.elements.follow;

// A disabled fieldset is not sent, so only the chosen types' parameters reach the server.
function showChosenParameters() {
  for (const fieldset of form.querySelectorAll("fieldset")) {
    const isChosen = form.elements[fieldset.dataset.role].value === fieldset.dataset.type;
    fieldset.hidden = !isChosen;
    fieldset.disabled = !isChosen;
  }
}

// The holdback policy takes either a table of ceilings, or a lowest and a highest one.
function showHoldbackFields() {
  const domain = form.elements["priority-holdback-policy.domain"];
  const takesTable = domain.value === "explicit";
  for (const input of domain.closest("fieldset").querySelectorAll("input")) {
    const isTable = input.name.endsWith(".ceilings");
    input.closest("label").hidden = isTable !== takesTable;
  }
}

function setSaturation(value) {
  slider.value = value;
  // Writing to a field that is being typed in would move its caret.
  if (saturation.value !== value) saturation.value = value;
}

function keepFieldsInStep({ target }) {
  if (target === slider || target === saturation) {
    setSaturation(target.value);
    if (follow) follow.checked = false;
  }
  // A range from the link would override the preset that was just chosen.
  if (target.id === "range") form.querySelectorAll("[name=from], [name=to]").forEach((input) => input.remove());
  showChosenParameters();
  showHoldbackFields();
}

// In the capture phase, so that the fields are in step before htmx reads them.
document.addEventListener("input", keepFieldsInStep, { capture: true });
form.addEventListener("submit", (event) => event.preventDefault());

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-double]")) return;
  const rate = target.previousElementSibling;
  const doubled = 2 * (rate.value || rate.placeholder);
  if (!Number.isFinite(doubled)) return rate.select();
  rate.value = Number(doubled.toPrecision(3));
  rate.dispatchEvent(new Event("input", { bubbles: true }));
});

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-endpoints]")) return;
  const { endpoints, prefill_endpoints: prefill } = form.elements;
  if (prefill) prefill.value = target.dataset.prefill;
  endpoints.value = target.dataset.endpoints;
  endpoints.dispatchEvent(new Event("input", { bubbles: true }));
  byId("verdict").scrollIntoView({ block: "nearest" });
});

// A condition in hx-trigger needs eval, which the Content-Security-Policy forbids.
byId("preview").addEventListener("htmx:confirm", (event) => {
  const isPoll = !event.detail.triggeringEvent;
  if (isPoll && (!follow?.checked || document.hidden || !byId("ceilings").open)) event.preventDefault();
});

byId("sources").addEventListener("htmx:confirm", (event) => {
  if (document.hidden) event.preventDefault();
});

// The field is emptied when the reading stops being current, and its placeholder says what there is instead.
byId("answer").addEventListener("htmx:afterSwap", ({ currentTarget }) => {
  const shown = currentTarget.querySelector("[data-kind]")?.dataset;
  if (!shown || shown.kind === "typed") return;
  saturation.placeholder = shown.placeholder;
  if (!follow?.checked || document.activeElement === saturation) return;
  saturation.value = shown.field;
  slider.value = shown.saturation || 0;
});

document.addEventListener("htmx:beforeSwap", (event) => {
  const { requestConfig, xhr } = event.detail;
  // The viewer is signed out, or may no longer see the pool. The page itself says which.
  if (requestConfig.verb === "get" && [401, 404].includes(xhr.status)) location.reload();
});

// On a slow link, typing can begin before these scripts have come.
// On the window, this runs after htmx has read the page.
addEventListener("DOMContentLoaded", () => {
  const field = document.activeElement;
  if (field.form === form && field.value !== field.defaultValue) {
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
});

const poolChoice = byId("pool-choice");
poolChoice.addEventListener("change", () => poolChoice.submit());
// Back must not show the pool that was chosen on leaving.
addEventListener("pageshow", () => poolChoice.reset());

showChosenParameters();
showHoldbackFields();

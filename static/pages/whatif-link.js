// Keeps the scenario in the address. It waits for no reply, so a link is never behind the form.
// Browsers allow only so many changes of the address in a second, and a slider makes more.
const DELAY_MS = 150;

const form = document.getElementById("scenario");
let timer = null;

// As `query` in dashboard/whatif/links.py. Emptying one of these clears what the config says.
const countsWhenEmpty = (name) => name === "priorities" || Boolean(form.elements[name].closest?.("fieldset"));

function scenarioQuery() {
  const fields = new FormData(form);
  // The field then only mirrors the pool's value, which the link must not pin.
  if (fields.has("follow")) fields.delete("saturation");
  fields.delete("follow");
  const query = new URLSearchParams({ v: form.dataset.version });
  for (const [name, value] of fields) {
    if (value.trim() || countsWhenEmpty(name)) query.set(name, value.trim());
  }
  return query.toString().replace(/%2F|%3A|%2C/g, decodeURIComponent);
}

function writeIfDue() {
  if (timer === null) return;
  clearTimeout(timer);
  timer = null;
  history.replaceState(null, "", `${form.action}?${scenarioQuery()}`);
}

document.addEventListener("input", ({ target }) => {
  if (target.form === form || target.id === "slider") timer ??= setTimeout(writeIfDue, DELAY_MS);
});

// Before anything reads the address or leaves it.
for (const type of ["click", "submit"]) document.addEventListener(type, writeIfDue, { capture: true });

// If a pasted or uploaded file is refused, the page comes back with the scenario that was being edited.
for (const upload of document.querySelectorAll("#paste, #load-test")) {
  upload.addEventListener("submit", () => {
    const action = new URL(upload.action);
    action.search = location.search;
    upload.action = action;
  });
}

// After a refused paste the address is the one that was posted to, which cannot be shared or reloaded.
history.replaceState(null, "", form.action + location.search);

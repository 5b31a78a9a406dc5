// Keeps the panel's answers and its URL in step with the form, and runs forecasts.
const FOLLOW_SECONDS = 3;
const SLOW_PARTS_DELAY_MS = 250;

const byId = (id) => document.getElementById(id);
const form = byId("scenario");
const fields = () => new URLSearchParams(new FormData(form));
const headers = { "HX-Request": "true", "X-CSRFToken": form.dataset.csrf };
const UNREACHABLE = '<p class="notice critical" role="alert">Poolwatch did not answer, so this is not up to date. Change a field to try again.</p>';

const swap = (target, text, how = "innerMorph") => htmx.swap({ sourceElement: target, target, swap: how, text });

// Only the latest request for a part may fill it.
const latest = {};
async function fetchPart(name) {
  latest[name]?.abort();
  const { signal } = (latest[name] = new AbortController());
  try {
    const response = await fetch(`${form.dataset[name]}?${fields()}`, { headers, signal });
    // Signed out, or no longer allowed: the page itself says which.
    if (response.status === 401 || response.status === 404) location.reload();
    return { ok: response.ok, scenario: response.headers.get("Poolwatch-Scenario"), text: await response.text() };
  } catch {
    return signal.aborted ? null : { ok: false, text: UNREACHABLE };
  }
}

async function showAnswer({ keepUrl = false } = {}) {
  const part = await fetchPart("answer");
  if (!part) return;
  await swap(byId("answer"), part.text);
  if (part.scenario && !keepUrl) history.replaceState(null, "", `${form.action}?${part.scenario}`);
  const live = byId("answer").querySelector("[data-saturation]")?.dataset.saturation;
  if (live && form.elements.follow?.checked && document.activeElement !== byId("saturation")) byId("slider").value = byId("saturation").value = live;
}

function showSlowParts() {
  fetchPart("history").then((part) => part && swap(byId("replay"), part.text, part.ok ? "none" : "innerMorph"));
  fetchPart("export").then((part) => part && swap(byId("export"), part.text));
}

function showChosenParameters() {
  for (const set of form.querySelectorAll("fieldset")) set.hidden = set.disabled = form.elements[set.dataset.role].value !== set.dataset.type;
  const domain = form.elements["priority-holdback-policy.domain"];
  for (const input of domain.closest("fieldset").querySelectorAll("input")) {
    input.closest("label").hidden = input.name.endsWith(".ceilings") !== (domain.value === "explicit");
  }
}

let slowTimer;
function changed(target) {
  const ofSaturation = target.id === "slider" || target.id === "saturation";
  if (ofSaturation) byId(target.id === "slider" ? "saturation" : "slider").value = target.value;
  if (ofSaturation && form.elements.follow) form.elements.follow.checked = false;
  if (target.name === "range") form.querySelectorAll("[name=from], [name=to]").forEach((input) => input.remove());
  showChosenParameters();
  showAnswer();
  if (ofSaturation || target.name === "follow") return;
  for (const job of document.querySelectorAll(target.name.startsWith("goal_") ? ".job[data-job=recommend]" : ".job")) markOutdated(job);
  clearTimeout(slowTimer);
  if (!target.closest("#workload, #goal")) slowTimer = setTimeout(showSlowParts, SLOW_PARTS_DELAY_MS);
}

function markOutdated(job) {
  const result = byId(`${job.dataset.job}-result`);
  if (!result.childElementCount && !job.running) return;
  result.classList.add("outdated");
  job.querySelector("[role=status]").textContent = "The scenario has changed since this ran.";
}

async function run(job) {
  const [result, bar, status] = [byId(`${job.dataset.job}-result`), job.querySelector("progress"), job.querySelector("[role=status]")];
  const showRunning = (running) => {
    job.running = running;
    job.querySelector("[data-start]").disabled = Boolean(running);
    bar.hidden = job.querySelector("[data-cancel]").hidden = !running;
  };
  const body = fields();
  body.set("job", job.dataset.job);
  [bar.value, status.textContent] = [0, ""];
  showRunning(new AbortController());
  try {
    const response = await fetch(form.dataset.run, { method: "POST", body, headers, signal: job.running.signal });
    const html = response.ok ? await lastLine(response, (share) => (bar.value = share)) : await response.text();
    await swap(result, html, "innerHTML");
    result.classList.toggle("outdated", Boolean(status.textContent));
  } catch {
    status.textContent = job.running.signal.aborted ? "Cancelled." : "The connection was lost before it ended.";
  }
  showRunning(null);
}

async function lastLine(response, showProgress) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("The stream ended early");
    const lines = (pending + value).split("\n");
    pending = lines.pop();
    for (const message of lines.map((line) => JSON.parse(line))) {
      if (message.html) return message.html;
      showProgress(message.progress);
    }
  }
}

async function post(url, body) {
  const response = await fetch(url, { method: "POST", body, headers }).catch(() => null);
  byId("save-problem").replaceChildren();
  swap(byId(response?.ok ? "saved" : "save-problem"), response ? await response.text() : UNREACHABLE, "innerHTML");
}

document.addEventListener("input", ({ target }) => target.form === form && changed(target));
form.addEventListener("submit", (event) => event.preventDefault());
// If the text is refused, the page comes back with the scenario that was being edited.
byId("paste").addEventListener("submit", ({ target }) => (target.action = target.action.split("?")[0] + location.search));
byId("save").addEventListener("submit", (event) => {
  event.preventDefault();
  post(event.target.action, new URLSearchParams([...fields(), ...new FormData(event.target)]));
});
document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-start]")) run(target.closest(".job"));
  if (target.matches("[data-cancel]")) target.closest(".job").running?.abort();
  if (target.dataset.forgetId) post(byId("save").dataset.forget, new URLSearchParams({ id: target.dataset.forgetId }));
  if (target.matches("[data-double]")) {
    const input = target.previousElementSibling;
    input.value = Number((2 * (input.value || input.placeholder)).toPrecision(3));
    changed(input);
  }
});

addEventListener("DOMContentLoaded", () => {
  history.replaceState(null, "", form.action + location.search);
  showChosenParameters();
  showSlowParts();
  setInterval(() => form.elements.follow?.checked && !document.hidden && showAnswer({ keepUrl: true }), FOLLOW_SECONDS * 1000);
});

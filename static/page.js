// What every page has: times, the theme and zone switches, and copy buttons.
import { showTimes, usesUtc } from "./clock.js";

const byId = (id) => document.getElementById(id);

function showZone() {
  byId("zone").textContent = usesUtc() ? "UTC" : `Local time (${new Date().toLocaleTimeString("en", { timeZoneName: "short" }).split(" ").at(-1)})`;
  showTimes();
}

byId("zone").addEventListener("click", () => {
  localStorage.setItem("poolwatch.zone", usesUtc() ? "local" : "utc");
  showZone();
  document.dispatchEvent(new Event("poolwatch:restyle"));
});

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => document.dispatchEvent(new Event("poolwatch:restyle")));
byId("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  root.theme = (root.theme || (prefersDark.matches ? "dark" : "light")) === "dark" ? "light" : "dark";
  localStorage.setItem("poolwatch.theme", root.theme);
  document.dispatchEvent(new Event("poolwatch:restyle"));
});

function toast(text) {
  byId("toast").textContent = text;
  setTimeout(() => (byId("toast").textContent = ""), 2500);
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    toast("Copied");
  } catch {
    const area = byId("copy-dialog").querySelector("textarea");
    [area.value, byId("toast").textContent] = [text, ""];
    byId("copy-dialog").showModal();
    area.select();
  }
}

document.addEventListener("click", async ({ target }) => {
  if (target.matches("[data-copy]")) copy(target.parentElement.querySelector("code, pre").textContent);
  if (target.id === "download") toast("Preparing the capture…");
  if (target.matches("[data-copy-link]")) copy(location.href);
  if (target.matches("[data-copy-from]")) {
    byId("toast").textContent = "Writing the summary…";
    const response = await fetch(target.dataset.copyFrom + location.search, { redirect: "error" }).catch(() => null);
    if (response?.ok) copy(await response.text());
    else toast("Nothing was copied: Poolwatch did not answer");
  }
});

// A swap puts the server's raw timestamps back; this mends them before the next paint.
const swaps = new MutationObserver(() => {
  showTimes();
  swaps.takeRecords();
});
swaps.observe(byId("main"), { childList: true, subtree: true, characterData: true });
setInterval(showTimes, 1000);
showZone();

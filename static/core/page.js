// What every page has: times, and the switches for the zone and the theme.
import { fromWall, showTimes, toWall, usesUtc, useUtc } from "./clock.js";
import "./copy.js";
import "./terms.js";

const zoneButton = document.getElementById("zone");
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

// Charts do not follow CSS, and are drawn again on this event.
const announceRestyle = () => document.dispatchEvent(new Event("poolwatch:restyle"));

function localZoneName() {
  const parts = new Intl.DateTimeFormat("en", { timeZoneName: "short" }).formatToParts();
  return parts.find((part) => part.type === "timeZoneName").value;
}

function showZone() {
  zoneButton.textContent = usesUtc() ? "UTC" : `Local time (${localZoneName()})`;
  for (const label of document.querySelectorAll("[data-zone]")) label.textContent = usesUtc() ? "UTC" : localZoneName();
  showTimes();
}

// A time field keeps its instant, so its digits change.
function switchZone() {
  const fields = [...document.querySelectorAll("input[type=datetime-local]")].filter((field) => field.value);
  const instants = fields.map((field) => fromWall(field.value));
  useUtc(!usesUtc());
  fields.forEach((field, index) => (field.value = toWall(instants[index])));
  showZone();
  announceRestyle();
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : prefersDark.matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("poolwatch.theme", root.dataset.theme);
  announceRestyle();
}

zoneButton.addEventListener("click", switchZone);
document.getElementById("theme").addEventListener("click", switchTheme);
prefersDark.addEventListener("change", announceRestyle);

// A swap puts the server's raw timestamps back; this mends them before the next paint.
const swaps = new MutationObserver(() => {
  showTimes();
  // The mending is a change too, and must not call this again.
  swaps.takeRecords();
});
swaps.observe(document.getElementById("main"), { childList: true, subtree: true, characterData: true });
setInterval(showTimes, 1000);
showZone();

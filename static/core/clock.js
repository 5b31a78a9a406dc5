// Times and ages. Fragments carry only timestamps, counted here against the server's clock.
// Times are in Unix seconds. A "wall" time is text, YYYY-MM-DDTHH:MM:SS, in the zone that the reader chose.
const MINUTE = 60;
const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

// Read once: another tab may switch the stored zone, and the times that this page shows would not follow.
let isUtc = localStorage.getItem("poolwatch.zone") === "utc";

export const usesUtc = () => isUtc;

export function useUtc(chosen) {
  isUtc = chosen;
  localStorage.setItem("poolwatch.zone", chosen ? "utc" : "local");
}

// The server's time when it sent the figures that are on screen.
export const pulse = () => Number(document.getElementById("pulse")?.dataset.now);
export const showsThePast = () => Boolean(document.querySelector("#pulse[data-frozen]"));

// The server's time as last sent, and the browser's time when that was first seen.
let lastPulse = { stamp: null, seenAtMs: 0 };

export function serverNow() {
  const stamp = document.getElementById("pulse")?.dataset.now;
  if (!stamp) return Date.now() / 1000;
  if (showsThePast()) return Number(stamp);
  if (stamp !== lastPulse.stamp) lastPulse = { stamp, seenAtMs: Date.now() };
  return Number(stamp) + (Date.now() - lastPulse.seenAtMs) / 1000;
}

export const iso = (seconds) => new Date(Math.round(seconds) * 1000).toISOString().replace(".000", "");

export function toWall(seconds) {
  const offset = usesUtc() ? 0 : new Date(seconds * 1000).getTimezoneOffset() * MINUTE;
  return iso(seconds - offset).replace("Z", "");
}

export const fromWall = (text) => Date.parse(usesUtc() ? `${text}Z` : text) / 1000;

// A unit is used from two of it upwards, so that rounding down never hides half the length.
export function duration(seconds) {
  if (seconds < 2 * MINUTE) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 2 * HOUR) return `${Math.floor(seconds / MINUTE)} min`;
  if (seconds < 2 * DAY) return `${Math.floor(seconds / HOUR)} h`;
  return `${Math.floor(seconds / DAY)} days`;
}

const dateOf = (seconds) => toWall(seconds).split("T")[0];

// The date is left out if it is that of `besides`, which the reader knows.
export function momentText(seconds, besides = Date.now() / 1000) {
  const [date, time] = toWall(seconds).split("T");
  const text = date === dateOf(besides) ? time : `${date} ${time}`;
  return usesUtc() ? `${text} UTC` : text;
}

// A range always has both its dates.
function textOf(element, seconds) {
  if (element.closest(".span")) return momentText(seconds, 0);
  // A recording or a page of the past has its date in a notice, and its bare times are of that day.
  const isOfThePage = element.closest("#live") && !element.closest("#sources");
  return momentText(seconds, isOfThePage ? pulse() : undefined);
}

export function showTimes() {
  const now = serverNow();
  const ago = showsThePast() ? "earlier" : "ago";
  for (const element of document.querySelectorAll("time[data-as]")) {
    const seconds = Date.parse(element.dateTime) / 1000;
    const text = element.dataset.as === "age" ? `${duration(now - seconds)} ${ago}` : textOf(element, seconds);
    // Changing the node's data, not the node, keeps a selection around it.
    if (element.firstChild.data !== text) element.firstChild.data = text;
  }
}

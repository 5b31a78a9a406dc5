// Times and ages. Fragments carry only timestamps, counted here against the server's clock.
export const usesUtc = () => localStorage.getItem("poolwatch.zone") === "utc";

let beat = { stamp: null, server: 0, local: 0 };

export function serverNow() {
  const pulse = document.getElementById("pulse");
  if (!pulse) return Date.now() / 1000;
  if (pulse.dataset.now !== beat.stamp) beat = { stamp: pulse.dataset.now, server: Number(pulse.dataset.now), local: Date.now() };
  return beat.server + ("frozen" in pulse.dataset ? 0 : (Date.now() - beat.local) / 1000);
}

export const iso = (seconds) => new Date(Math.round(seconds) * 1000).toISOString().replace(".000", "");

// The wall-clock time in the chosen zone, as YYYY-MM-DDTHH:MM:SS, and back.
export function toWall(seconds) {
  const offset = usesUtc() ? 0 : new Date(seconds * 1000).getTimezoneOffset() * 60;
  return iso(seconds - offset).slice(0, 19);
}
export const fromWall = (text) => Date.parse(text.replace(" ", "T") + (text.length > 10 ? "" : "T00:00") + (usesUtc() ? "Z" : "")) / 1000;

export function length(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}

export function showTimes() {
  const now = serverNow();
  const today = toWall(Date.now() / 1000).slice(0, 10);
  const suffix = document.querySelector("#pulse[data-frozen]") ? "earlier" : "ago";
  for (const element of document.querySelectorAll("time[data-as]")) {
    const seconds = Date.parse(element.dateTime) / 1000;
    const moment = toWall(seconds).replace(`${today}T`, "").replace("T", " ") + (usesUtc() ? " UTC" : "");
    const text = element.dataset.as === "age" ? `${length(now - seconds)} ${suffix}` : moment;
    // Changing the node's data, not the node, keeps a selection around it.
    if (element.firstChild.data !== text) element.firstChild.data = text;
  }
}

// Moves the page to another range or moment. Another moment is another page from the server.
import { iso, pulse, showsThePast } from "./clock.js";
import { change, query, screenQuery, withChanges } from "./view.js";

// A narrower range would hold only a sample or two.
const SHORTEST_ZOOM_SECONDS = 30;

const goTo = (changes) => location.assign(location.pathname + withChanges(query(), changes));

// The moment stays, so a page of the past keeps it even if only its range's end had named it.
export function choosePreset(range) {
  const at = showsThePast() ? query().get("at") || iso(pulse()) : null;
  change({ range, from: null, to: null, at });
}

// The page follows the range: it keeps its moment if that is inside, and otherwise goes to the range's end.
export function zoom(start, end) {
  const last = Math.max(end, start + SHORTEST_ZOOM_SECONDS);
  const range = { range: null, from: iso(start), to: iso(last), at: null };
  const isStopped = screenQuery().has("at");
  if (isStopped && start < pulse() && pulse() <= last) goTo({ ...range, at: iso(pulse()) });
  else if (!showsThePast() && last >= pulse()) change({ ...range, to: null });
  else goTo(range);
}

// The charts stay where they are if they hold the moment. Otherwise they keep their length, and end at it.
export function travel(time, { start, end }) {
  const at = iso(time);
  if (start <= time && time <= end) goTo({ at, to: iso(end) });
  else if (query().has("from")) goTo({ at, from: null, to: null, range: `${Math.round(end - start)}s` });
  else goTo({ at, to: null });
}

// Writes the changes' labels above a chart, each beside its line, as far as there is room.
import { element } from "../core/elements.js";

const ROWS = 2;
const ROW_PIXELS = 17;
const GAP_PIXELS = 4;
// Lines this close look like one, so they share a label.
const SAME_PLACE_PIXELS = 8;

const overlap = (one, other) => one.left < other.right + GAP_PIXELS && other.left < one.right + GAP_PIXELS;

// To the right of its line if it fits there, and otherwise to the left.
function freePlace(x, width, laneWidth, taken) {
  const places = [];
  for (const side of ["right", "left"]) {
    const left = side === "right" ? x : x - width;
    for (let row = 0; row < ROWS; row += 1) places.push({ side, row, left, right: left + width });
  }
  const isFree = (place) => !taken.some((other) => other.row === place.row && overlap(place, other));
  return places.find((place) => place.left >= 0 && place.right <= laneWidth && isFree(place));
}

function grouped(marks, xOf) {
  const groups = [];
  for (const mark of marks) {
    const x = xOf(mark.time);
    const group = groups.find((each) => Math.abs(each.x - x) <= SAME_PLACE_PIXELS);
    if (group) group.members.push(mark);
    else groups.push({ x, members: [mark] });
  }
  return groups;
}

function labelOf([first, ...others]) {
  const title = [first, ...others].map((mark) => mark.text).join("\n");
  const text = others.length ? `${first.label} +${others.length}` : first.label;
  return element("span", { className: `mark ${first.kind}`, title }, text);
}

// The marks come weightiest first, so those are the ones that keep a label. `xOf` gives a time's place in pixels.
export function labelMarks(lane, marks, xOf) {
  lane.replaceChildren();
  const taken = [];
  for (const { x, members } of grouped(marks, xOf)) {
    const label = labelOf(members);
    lane.append(label);
    const place = freePlace(x, label.offsetWidth, lane.clientWidth, taken);
    if (!place) {
      label.remove();
      continue;
    }
    taken.push(place);
    label.classList.add(place.side);
    label.style.left = `${place.left}px`;
    label.style.bottom = `${place.row * ROW_PIXELS}px`;
  }
  lane.style.height = `${ROW_PIXELS * Math.max(0, ...taken.map(({ row }) => row + 1))}px`;
}

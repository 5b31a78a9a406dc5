// What a mouse, a finger and the keyboard do on a chart. Places are shares of the time axis, from 0 to 1.
// A mouse reads by pointing, travels by a click and zooms by a drag. A finger only reads, so that it can scroll.
import { MARGIN } from "./plots.js";

// A hand moves this much during a click.
const LEAST_DRAG_PIXELS = 6;
const KEY_STEPS = { ArrowLeft: -0.01, ArrowRight: 0.01, PageUp: -0.1, PageDown: 0.1 };

let drag = null;

export const isDragging = () => drag !== null;
export const axisWidth = (plot) => plot.clientWidth - MARGIN.l - MARGIN.r;

const onAxis = (share) => Math.min(Math.max(share, 0), 1);
const shareAt = (plot, event) => (event.clientX - plot.getBoundingClientRect().left - MARGIN.l) / axisWidth(plot);
const isOnAxis = (share) => share === onAxis(share);

function listenToMouse(plot, actions) {
  const on = (type, handle) => {
    plot.addEventListener(type, (event) => event.pointerType === "mouse" && handle(event, shareAt(plot, event)));
  };
  const endDrag = () => {
    drag = null;
    actions.select(null);
  };
  on("pointerdown", (event, share) => {
    if (event.button !== 0 || !isOnAxis(share)) return;
    drag = { from: share };
    plot.setPointerCapture(event.pointerId);
  });
  on("pointermove", (_, share) => {
    if (drag) actions.select([drag.from, onAxis(share)].sort((a, b) => a - b));
    actions.read(isOnAxis(share) ? share : null);
  });
  on("pointerup", (_, share) => {
    if (!drag) return;
    const [start, end] = [drag.from, onAxis(share)].sort((a, b) => a - b);
    endDrag();
    if ((end - start) * axisWidth(plot) < LEAST_DRAG_PIXELS) actions.travel(start);
    else actions.zoom(start, end);
  });
  on("pointercancel", endDrag);
  on("pointerleave", () => actions.read(null));
}

// A swipe that scrolls ends in no click, and so does nothing here.
function listenToTaps(plot, actions) {
  let pointerType = "mouse";
  plot.addEventListener("pointerdown", (event) => (pointerType = event.pointerType));
  plot.addEventListener("click", (event) => {
    if (pointerType !== "mouse") actions.read(onAxis(shareAt(plot, event)), { byTouch: true });
  });
}

function listenToKeys(plot, actions) {
  let share = 1;
  plot.addEventListener("keydown", (event) => {
    if (event.key === "Enter") actions.travel(share);
    if (event.key === "Escape") actions.read(null);
    if (!(event.key in KEY_STEPS)) return;
    event.preventDefault();
    share = onAxis(share + KEY_STEPS[event.key]);
    actions.read(share);
  });
}

// `actions` has read(share or null), select([start, end] or null), zoom(start, end) and travel(share).
export function listen(plot, actions) {
  listenToMouse(plot, actions);
  listenToTaps(plot, actions);
  listenToKeys(plot, actions);
}

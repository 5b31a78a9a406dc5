// An htmx extension that edits the page to match new HTML, rather than replacing it. Elements that stay keep their
// focus, typed text, selection and scroll position.
//
// `morph` and `innerMorph` change the target's content; `outerMorph` changes its attributes too.
// An element with `hx-morph-skip` is left as it is, for a script to fill.
// An element with `data-linger` that the server drops stays, with `data-gone`, for as long as the reader is using it.

// The reader opens and closes a <details>, and the server must not undo that.
const READERS_ATTRIBUTES = ["open"];

const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;
const isText = (node) => node?.nodeType === Node.TEXT_NODE;

// Siblings with the same key are taken to be the same thing, in the order in which they come.
// A first class names what an element is ("badge"), and later ones name its state ("badge critical").
function keyOf(element) {
  const id = element.getAttribute("id");
  return id ? `${element.tagName}#${id}` : `${element.tagName}.${element.classList[0] ?? ""}`;
}

// Returns a map from each wanted child to the present child that becomes it.
function pairChildren(present, wanted) {
  const candidates = Map.groupBy(present.children, keyOf);
  const pairs = new Map();
  for (const child of wanted.children) {
    const match = candidates.get(keyOf(child))?.shift();
    if (match) pairs.set(child, match);
  }
  return pairs;
}

const holdsSelection = (element) => !getSelection().isCollapsed && getSelection().containsNode(element, true);

function isInUse(element) {
  const isOpen = element.querySelector("details")?.open;
  return isOpen || Boolean(element.querySelector(":focus-visible")) || holdsSelection(element);
}

const isGone = (node) => node && isElement(node) && node.hasAttribute("data-gone");

function removeUnpaired(present, pairs) {
  const kept = new Set(pairs.values());
  for (const child of [...present.childNodes]) {
    if (isText(child)) continue;
    if (kept.has(child)) child.removeAttribute("data-gone");
    else if (isElement(child) && child.hasAttribute("data-linger") && isInUse(child)) child.dataset.gone = "";
    else child.remove();
  }
}

function removeWhatLingersUnused() {
  for (const element of document.querySelectorAll("[data-gone]")) {
    if (!isInUse(element)) element.remove();
  }
}

// Only the part that differs is replaced, which keeps a selection of the words around a figure.
function morphText(present, wanted) {
  const [old, text] = [present.data, wanted.data];
  if (old === text) return;
  const shortest = Math.min(old.length, text.length);
  let head = 0;
  while (head < shortest && old[head] === text[head]) head += 1;
  let tail = 0;
  while (head + tail < shortest && old.at(-1 - tail) === text.at(-1 - tail)) tail += 1;
  present.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
}

// Each of the three `place` functions puts one node before `next`, the first node that is not yet in its place,
// and returns the new `next`.
function placeNew(parent, next, node) {
  parent.insertBefore(node, next);
  return next;
}

function placeText(parent, next, text) {
  if (!isText(next)) return placeNew(parent, next, text);
  morphText(next, text);
  return next.nextSibling;
}

function placeKept(parent, next, element) {
  // Moving an element resets its scroll position, so text that is in the way goes instead.
  // It also ends a selection, so an element that holds one stays, and the others move behind it.
  const stays = element !== next && holdsSelection(element);
  while (next !== element && (isText(next) || isGone(next) || stays)) {
    const inTheWay = next;
    next = inTheWay.nextSibling;
    if (isText(inTheWay)) inTheWay.remove();
    else if (!isGone(inTheWay)) element.after(inTheWay);
  }
  return element === next ? next.nextSibling : placeNew(parent, next, element);
}

function morphChildren(present, wanted) {
  const pairs = pairChildren(present, wanted);
  removeUnpaired(present, pairs);
  let next = present.firstChild;
  for (const child of [...wanted.childNodes]) {
    if (pairs.has(child)) {
      next = placeKept(present, next, pairs.get(child));
      morphElement(pairs.get(child), child);
    } else if (isText(child)) {
      next = placeText(present, next, child);
    } else if (isElement(child)) {
      next = placeNew(present, next, child);
    }
  }
  while (next) {
    const left = next;
    next = left.nextSibling;
    if (!isGone(left)) left.remove();
  }
}

function morphAttributes(present, wanted) {
  const names = new Set([...present.getAttributeNames(), ...wanted.getAttributeNames()]);
  for (const name of names) {
    const value = wanted.getAttribute(name);
    if (READERS_ATTRIBUTES.includes(name) || value === present.getAttribute(name)) continue;
    if (value === null) present.removeAttribute(name);
    else present.setAttribute(name, value);
  }
}

function morphElement(present, wanted) {
  if (present.hasAttribute("hx-morph-skip") || present.isEqualNode(wanted)) return;
  morphAttributes(present, wanted);
  morphChildren(present, wanted);
}

setInterval(removeWhatLingersUnused, 1000);

htmx.defineExtension("morph", {
  isInlineSwap: (style) => style === "outerMorph",

  handleSwap(style, target, fragment) {
    const focused = document.activeElement;
    if (style === "morph" || style === "innerMorph") morphChildren(target, fragment);
    else if (style === "outerMorph") morphElement(target, fragment.firstElementChild);
    else return false;
    // A row that changed places has lost the focus.
    if (focused !== document.activeElement) focused.focus({ preventScroll: true });
    // htmx looks through these for attributes of its own.
    return [...target.children];
  },
});

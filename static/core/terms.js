// Explains a term of dashboard/display/terms.py on hover, on focus and on a tap.
import { element } from "./elements.js";

const GAP_PIXELS = 6;

// One box outside the page's tables, so that none of them cuts it off.
const tip = element("div", { id: "tip", role: "tooltip", hidden: true });
document.body.append(tip);

function explain(term) {
  tip.hidden = !term;
  if (!term) return;
  tip.textContent = term.getAttribute("aria-description");
  tip.style.left = "0";
  const box = term.getBoundingClientRect();
  const rightmost = document.documentElement.clientWidth - tip.offsetWidth - GAP_PIXELS;
  const fitsBelow = box.bottom + GAP_PIXELS + tip.offsetHeight <= innerHeight;
  const top = fitsBelow ? box.bottom + GAP_PIXELS : box.top - GAP_PIXELS - tip.offsetHeight;
  tip.style.left = `${scrollX + Math.max(0, Math.min(box.left, rightmost))}px`;
  tip.style.top = `${scrollY + top}px`;
}

for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, ({ target }) => target === tip || explain(target.closest(".term")));
}
document.addEventListener("keydown", ({ key }) => key === "Escape" && explain(null));

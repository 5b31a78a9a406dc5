// Marks each answer as outdated from the moment that one of its inputs changes until its reply is shown.
//
//   data-inputs="SELECTOR"   where the fields are that the answer depends on. It then gets the event `outdated`.
//   data-actions             it has things to copy or choose, which must not be used while it is outdated.

// How often each answer's inputs have changed, and what that count was when each request left.
const edits = new Map([...document.querySelectorAll("[data-inputs]")].map((part) => [part, 0]));
const editsWhenSent = new WeakMap();

function mark(part, isOutdated) {
  part.classList.toggle("outdated", isOutdated);
  part.inert = isOutdated && part.hasAttribute("data-actions");
}

document.addEventListener("input", ({ target }) => {
  for (const [part, count] of edits) {
    if (!target.closest(part.dataset.inputs)) continue;
    edits.set(part, count + 1);
    mark(part, true);
    htmx.trigger(part, "outdated");
  }
});

document.addEventListener("htmx:beforeSend", ({ detail: { target, xhr } }) => {
  if (edits.has(target)) editsWhenSent.set(xhr, edits.get(target));
});

document.addEventListener("htmx:afterSwap", ({ target, detail: { xhr } }) => {
  if (edits.has(target)) mark(target, editsWhenSent.get(xhr) !== edits.get(target));
});

// The field that narrows a pool's table of tenants. The URL holds its text.
import { change, query } from "../core/view.js";

// Long enough that a word makes one step of the browser's history, and one query.
const TYPING_MS = 400;

const field = document.getElementById("tenant-filter");
let typing = null;

function apply() {
  typing = null;
  change({ tenant: field.value, page: null });
}

function follow() {
  if (typing === null) field.value = query().get("tenant") ?? "";
}

field.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(apply, TYPING_MS);
});
document.addEventListener("poolwatch:view", follow);
follow();

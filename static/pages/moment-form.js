// Takes a page that shows one moment to another. See templates/tenant/moment.html.
import { fromWall, iso, toWall } from "../core/clock.js";
import { query, withChanges } from "../core/view.js";

const form = document.getElementById("moment-form");
const fill = () => (form.elements.at.value = toWall(Math.floor(form.dataset.moment)));

form.addEventListener("submit", (event) => {
  event.preventDefault();
  location.assign(location.pathname + withChanges(query(), { at: iso(fromWall(form.elements.at.value)) }));
});
addEventListener("pageshow", fill);
document.addEventListener("poolwatch:restyle", fill);
fill();

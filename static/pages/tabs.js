// The pool page's tabs. All are in the page, so a switch keeps the socket, a pause and whatever is open.
import { isPlainClick, query, show, timesOf, withChanges } from "../core/view.js";

const links = [...document.querySelectorAll("#tabs a")];
const poolTitle = document.title;

function showTab() {
  // The page is emptied when its viewer is signed out.
  if (!links[0].isConnected) return;
  const current = links.find((link) => link.pathname === location.pathname) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === current ? "page" : null;
    // Any other parameter, such as an order, is one tab's own.
    link.search = withChanges("", { cluster: query().get("cluster"), ...timesOf(query()) });
    document.getElementById(`tab-${link.dataset.tab}`).hidden = link !== current;
  }
  document.getElementById("brief").hidden = current === links[0];
  document.title = current === links[0] ? poolTitle : `${current.textContent.trim()} · ${poolTitle}`;
}

document.getElementById("tabs").addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || !isPlainClick(event)) return;
  event.preventDefault();
  show(link.href);
});
document.addEventListener("poolwatch:view", showTab);
showTab();

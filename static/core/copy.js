// The copy and download buttons, and the toast that says what became of a click on one.
//
//   data-copy            copies the <code> or <pre> beside the button
//   data-copy-link       copies the page's URL
//   data-copy-from=URL   copies what the server answers at URL, for the moment and the range on screen
const TOAST_MS = 2500;

const toast = document.getElementById("toast");
const dialog = document.getElementById("copy-dialog");

let timer = null;

// The timer of an earlier toast must not clear this one.
function show(text) {
  clearTimeout(timer);
  toast.textContent = text;
}

function showBriefly(text) {
  show(text);
  timer = setTimeout(() => toast.replaceChildren(), TOAST_MS);
}

function offerForCopying(text) {
  const area = dialog.querySelector("textarea");
  area.value = text;
  toast.replaceChildren();
  dialog.showModal();
  area.select();
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    showBriefly("Copied");
  } catch {
    // Browsers keep the clipboard from pages on plain HTTP.
    offerForCopying(text);
  }
}

async function copyFrom(url) {
  show("Writing the summary…");
  // view.js adds the moment of a paused page.
  const detail = { search: location.search };
  document.dispatchEvent(new CustomEvent("poolwatch:copy-from", { detail }));
  // A redirect leads to the sign-in page, which is not what was asked for.
  const response = await fetch(url + detail.search, { redirect: "error" }).catch(() => null);
  if (response?.ok) copy(await response.text());
  else showBriefly("Nothing was copied: Poolwatch did not answer");
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copy(target.parentElement.querySelector("code, pre").textContent);
  if (target.matches("[data-copy-link]")) copy(location.href);
  if (target.matches("[data-copy-from]")) copyFrom(target.dataset.copyFrom);
  if (target.matches("#download")) showBriefly("Preparing the capture…");
});

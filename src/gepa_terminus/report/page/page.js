// Makes the page follow its address, and its links change it.
let trialShown = null;
let revealed = null;

function reveal(place, arrived) {
  const target = byId(place)?.closest("main [id]");
  document.querySelector("main .targeted")?.classList.remove("targeted");
  if (!target) return;
  target.classList.add("targeted");
  const details = target.matches("li") ? target.firstElementChild : target;
  unfold(details);
  if (!arrived) return;
  if (!isShown(target)) amend(Object.fromEntries(FILTERS.map((name) => [name, ""])));
  if (!target.matches("li, details")) target.tabIndex = -1;
  (target.matches("li, details") ? details.firstElementChild : target).focus({ preventScroll: true });
  target.scrollIntoView();
}

addEventListener("address", ({ detail: { arrived } }) => {
  const [place, before] = [trialOf(address), trialShown];
  trialShown = place;
  if (showFilter(address)) placeStops();
  if (place !== null) return showTrial(address);
  if (before !== null) hideTrial(arrived ? null : before);
  if (arrived || revealed !== address.place) reveal((revealed = address.place), arrived);
});

function follow(anchor) {
  const opensTrial = trialOf(parse(anchor.hash)) !== null;
  if (opensTrial && dialog.contains(anchor)) return goWithinTrial(anchor.hash);
  if (opensTrial) source = anchor;
  go(resolve(anchor.hash));
}

async function copy(button) {
  const text = button.nextElementSibling;
  getSelection().selectAllChildren(text); // Where the clipboard is refused, Ctrl-C then does it.
  await navigator.clipboard.writeText(text.textContent);
  getSelection().removeAllRanges();
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

// The theme is the reader's own, so it is stored in the browser and is no part of a link.
function storage(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // Storage is refused in a sandboxed frame.
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
  storage((stored) => stored.setItem("gepa-terminus-theme", style.colorScheme));
  dispatchEvent(new Event("theme"));
}

document.addEventListener("click", (event) => {
  const { target } = event;
  const anchor = target.closest("a[href]");
  if (anchor && !modified(event)) {
    event.preventDefault();
    follow(anchor);
  } else if (target.matches(".copy")) copy(target);
  else if (target.id === "theme") switchTheme();
});
addEventListener("go", ({ detail }) => go(resolve(detail)));
addEventListener("popstate", readAddress);
document.documentElement.style.colorScheme = storage((stored) => stored.getItem("gepa-terminus-theme")) ?? "";
placeStops();
readAddress();

// A table of class `keys` is one stop for Tab, and the arrow keys move among its links.
const linksIn = (root) => all("a", root).filter(isShown);

function makeStop(stop) {
  for (const other of all('[tabindex="0"]', stop.closest(".keys"))) other.tabIndex = -1;
  stop.tabIndex = 0;
}

function placeStops() {
  for (const table of all(".keys")) {
    const stop = all('[tabindex="0"]', table).find(isShown) ?? all(".mark", table).find(isShown);
    if (stop) makeStop(stop);
  }
}

function linkToward(key, from) {
  const row = from.closest("tr");
  const beside = linksIn(row);
  const rows = () => [...row.closest("table").rows].filter((other) => all("a", other).some(isShown));
  const distance = (other) => Math.abs(other.getBoundingClientRect().left - from.getBoundingClientRect().left);
  const below = (step) => {
    const shown = rows();
    const next = shown[Math.min(Math.max(shown.indexOf(row) + step, 0), shown.length - 1)];
    return next === row ? from : linksIn(next).toSorted((a, b) => distance(a) - distance(b))[0];
  };
  const moves = {
    ArrowLeft: () => beside[beside.indexOf(from) - 1] ?? from,
    ArrowRight: () => beside[beside.indexOf(from) + 1] ?? from,
    ArrowUp: () => below(-1),
    ArrowDown: () => below(1),
    PageUp: () => below(-10),
    PageDown: () => below(10),
    Home: () => beside[0],
    End: () => beside.at(-1),
  };
  return moves[key]?.();
}

document.addEventListener("keydown", (event) => {
  if (!event.target.matches(".keys a") || modified(event)) return;
  const next = linkToward(event.key, event.target);
  if (next || event.key === " ") event.preventDefault();
  if (event.key === " ") event.target.click();
  next?.focus();
});
document.addEventListener("focusin", ({ target }) => target.matches(".keys a") && makeStop(target));
document.addEventListener("pointerover", ({ target }) => {
  if (target.dataset.trial) target.title = target.ariaLabel;
});

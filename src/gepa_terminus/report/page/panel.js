// The panel that shows the trial which the address names, alone or beside its rival's.
const dialog = byId("trial");
const PANES = ["transcript", "outline", "tests"];
const parsed = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));
const sides = new Map(); // By trial, those on show. One that stays keeps its place.
let source = null; // The link that opened the panel. Next and Previous move along its row.
let scrolledTo = null;
let pressedOutside = false;

async function unpack(place) {
  await parsed;
  const bytes = Uint8Array.from(atob(byId(`packed-${place}`).textContent), (letter) => letter.charCodeAt(0));
  const content = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  const hashOfTurn = (turn) => `#trial-${place}?${turn ? `turn=${turn}` : "pane=tests"}`;
  return { ...TRIALS[place], ...content, hashOfTurn, citedTurn: Number(parse(TRIALS[place].cited).turn) };
}

function markOf(place) {
  const selector = `[data-trial="${place}"]`;
  return source?.closest("tr").querySelector(selector) ?? document.querySelector(`.grid ${selector}`);
}

function neighbour(step) {
  const mark = markOf(trialOf(address));
  const row = all("[data-trial]", mark.closest("tr")).filter((it) => it === mark || (isShown(it) && !it.matches(".faded")));
  return row[row.indexOf(mark) + step];
}

function stepToTrial(step) {
  const mark = neighbour(step);
  if (mark) amend({ turn: "", ...parse(mark.hash) });
}

function focusPane() {
  sides.get(trialOf(address))?.querySelector(`.pane.${dialog.dataset.showing}`).focus({ preventScroll: true });
}

function scrollToTurn(side, number) {
  const turn = all("[data-turn]", side).findLast((it) => Number(it.dataset.turn) <= number);
  side.querySelector(".targeted")?.classList.remove("targeted");
  if (!turn) return;
  unfold(turn);
  turn.classList.add("targeted");
  turn.scrollIntoView();
}

// The outline marks the turn that is at the top of the transcript.
function followScrolling({ target: pane }) {
  if (!pane.matches(".transcript")) return;
  const top = pane.getBoundingClientRect().top + 40;
  const passed = all(":scope > :is([data-turn], .repeats)", pane).filter((it) => it.getBoundingClientRect().top < top);
  const outline = pane.parentElement.querySelector(".outline");
  const entry = all("a", outline)[passed.length - 1];
  outline.querySelector("[aria-current]")?.removeAttribute("aria-current");
  entry?.setAttribute("aria-current", "step");
  entry?.scrollIntoView({ block: "nearest" });
}

async function showTrial(state) {
  const place = trialOf(state);
  const { task, beside } = TRIALS[place];
  const paired = Boolean(state.beside) && beside !== null;
  const places = paired ? [place, beside].sort((a, b) => TRIALS[a].candidate - TRIALS[b].candidate) : [place];
  const wanted = await Promise.all(places.map(async (it) => sides.get(it) ?? sideOf(await unpack(it))));
  if (state !== address) return;
  const before = [...sides.keys(), dialog.dataset.showing].join();
  for (const side of sides.values()) if (!wanted.includes(side)) side.remove();
  sides.clear();
  wanted.forEach((side, index) => {
    sides.set(places[index], side);
    if (!side.isConnected) byId("sides")[index ? "append" : "prepend"](side);
    side.style.order = index;
  });
  dialog.dataset.showing = PANES.includes(state.pane) ? state.pane : PANES[0];
  dialog.classList.toggle("paired", paired);
  byId("trial-task").textContent = task;
  Object.assign(byId("beside"), { hidden: beside === null, ariaPressed: paired });
  for (const tab of all("[data-pane]")) tab.ariaPressed = tab.dataset.pane === dialog.dataset.showing;
  // A button that is truly disabled would lose the focus.
  byId("previous").ariaDisabled = !neighbour(-1);
  byId("next").ariaDisabled = !neighbour(1);
  const opening = !dialog.open;
  if (opening) dialog.showModal();
  if (opening || !dialog.contains(document.activeElement) || !document.activeElement.checkVisibility({ visibilityProperty: true })) {
    focusPane();
  }
  if (scrolledTo !== `${place} ${state.turn}`) scrollToTurn(sides.get(place), Number(state.turn));
  scrolledTo = `${place} ${state.turn}`;
  if (before !== [...places, dialog.dataset.showing].join()) findMatches();
}

// `place` is the trial that was on show, whose mark takes the focus unless the page has gone elsewhere.
function hideTrial(place) {
  dialog.close();
  const mark = place === null ? null : markOf(place);
  setTimeout(() => mark?.focus()); // After the browser has given the focus to the address's own place.
  byId("sides").replaceChildren();
  byId("find").value = "";
  sides.clear();
  source = scrolledTo = null;
}

function leaveTrial() {
  if (history.state?.fromPage) history.back();
  else amend({ place: "tasks", turn: "", pane: "", beside: "" });
}

// A link inside the panel to one of its turns, or to its tests.
function goWithinTrial(hash) {
  const state = { pane: "", turn: "", ...parse(hash) };
  if (state.turn) scrolledTo = null;
  // The other side's own counterpart may be a third trial, and then the pair stays as it is.
  const place = trialOf(state);
  if (place === trialOf(address) || TRIALS[place].beside === trialOf(address)) return amend(state);
  amend({ pane: state.pane });
  scrollToTurn(sides.get(place), Number(state.turn));
}

dialog.addEventListener("scroll", followScrolling, { capture: true });
dialog.addEventListener("pointerdown", ({ target }) => (pressedOutside = target === dialog));
dialog.addEventListener("click", ({ target }) => {
  if (target.dataset.pane) amend({ pane: target.dataset.pane === PANES[0] ? "" : target.dataset.pane });
  else if (target.id === "beside") amend({ beside: address.beside ? "" : "1" });
  else if (target.id === "previous" || target.id === "next") stepToTrial(target.id === "next" ? 1 : -1);
  else if (target.id === "close" || (target === dialog && pressedOutside)) dialog.close();
});
dialog.addEventListener("close", () => !dialog.open && trialOf(address) !== null && leaveTrial());
dialog.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const typing = target.id === "find";
  if (modified(event) || target.matches(".keys a")) return;
  if (!typing && (key === "ArrowLeft" || key === "ArrowRight")) stepToTrial(key === "ArrowRight" ? 1 : -1);
  else if (!target.closest(".pane") && (typing ? /^Page/ : /^(Page|Arrow|Home|End)/).test(key)) focusPane();
  else if (!typing && key === "/") {
    event.preventDefault();
    byId("find").focus();
  }
});

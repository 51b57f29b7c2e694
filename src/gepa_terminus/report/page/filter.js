// The filter: it fades the marks that do not match, and hides each row, group and section that has no other.
function matcher({ q = "", outcome, ...state }) {
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  const textOf = ({ task, name, job, reason, pattern, evidence }) =>
    [task, name, job, reason, pattern, evidence].join("\n").toLowerCase();
  return (trial) =>
    (!outcome || outcome === trial.outcome || (outcome === "flagged" && trial.flagged)) &&
    ["cause", "pattern", "job"].every((name) => !state[name] || state[name] === trial[name]) &&
    words.every((word) => textOf(trial).includes(word));
}

function applyFilter(state) {
  const active = FILTERS.some((name) => state[name]?.trim());
  const matching = TRIALS.map(matcher(state));
  const marks = all("#filtered [data-trial]");
  for (const mark of marks) mark.classList.toggle("faded", !matching[mark.dataset.trial]);
  const matchesIn = (part) => all("[data-trial]:not(.faded)", part).filter((mark) => !mark.closest(".folded td.dropped"));
  for (const part of all("#filtered :is([data-part], tbody tr, .list .line)")) {
    part.hidden = active && !matchesIn(part).length;
  }
  for (const tally of all(".matching")) {
    tally.textContent = active ? `${matchesIn(tally.closest("details")).length} of ` : "";
  }
  const found = matching.filter(Boolean).length;
  const folded = found - matchesIn(byId("tasks")).length;
  byId("matches").hidden = !active;
  byId("matches").firstElementChild.textContent = found
    ? `Matching: ${found.toLocaleString("en")} of ${count(TRIALS.length, "trial")}.` +
      (folded ? ` Dropped candidates, which the grids hide, have ${folded}.` : "")
    : "No trial matches.";
}

const filterKey = (state) => JSON.stringify([...FILTERS, "dropped"].map((name) => state[name] ?? ""));
let applied = filterKey({});

// True if anything changed.
function showFilter(state) {
  const boxes = all("[name=dropped]");
  for (const box of boxes) box.checked = Boolean(state.dropped);
  for (const field of all("#filter [name]:not([type=checkbox])")) field.value = state[field.name] ?? "";
  if (filterKey(state) === applied || !byId("filter")) return false;
  applied = filterKey(state);
  document.body.classList.toggle("folded", boxes.length > 0 && !state.dropped);
  applyFilter(state);
  return true;
}

document.addEventListener("input", ({ target }) => {
  if (target.name === "dropped") amend({ dropped: target.checked ? "1" : "" });
  else if (FILTERS.includes(target.name)) amend({ [target.name]: target.value });
});
byId("clear")?.addEventListener("click", () => {
  amend(Object.fromEntries(FILTERS.map((name) => [name, ""])));
  document.querySelector("[name=q]").focus();
});

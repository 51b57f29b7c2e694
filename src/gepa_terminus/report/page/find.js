// Search within the open trial, folded parts included.
const MOST_MATCHES = 1000;
let matches = [];
let current = -1;

function* rangesOf(words, root) {
  const pattern = new RegExp(words.replace(/[^\w\s]/g, "\\$&"), "gi");
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    for (const { index, 0: text } of walker.currentNode.data.matchAll(pattern)) {
      const range = new Range();
      range.setStart(walker.currentNode, index);
      range.setEnd(walker.currentNode, index + text.length);
      yield range;
    }
  }
}

function showMatches() {
  CSS.highlights.set("match", new Highlight(...matches));
  CSS.highlights.set("current", new Highlight(...matches.slice(current, current + 1)));
  const total = `${matches.length}${matches.length === MOST_MATCHES ? "+" : ""}`;
  const words = current < 0 ? `${total} found` : `${current + 1} of ${total}`;
  byId("found").textContent = byId("find").value && words;
}

function findMatches() {
  const words = byId("find").value;
  const panes = words ? all(`.pane.${byId("trial").dataset.showing}`) : [];
  matches = panes.values().flatMap((pane) => rangesOf(words, pane)).take(MOST_MATCHES).toArray();
  current = -1;
  showMatches();
}

function stepToMatch(step) {
  if (!matches.length) return;
  current = (Math.max(current, step < 0 ? 0 : -1) + step + matches.length) % matches.length;
  const holder = matches[current].startContainer.parentElement;
  const pane = holder.closest(".pane");
  unfold(holder);
  pane.scrollTop += matches[current].getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 3;
  showMatches();
}

byId("find").addEventListener("input", () => {
  findMatches();
  stepToMatch(1);
});
byId("find").addEventListener("keydown", ({ key, shiftKey }) => key === "Enter" && stepToMatch(shiftKey ? -1 : 1));

// Everything from a trial goes into the page as text nodes, and never as markup.
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const TRIALS = JSON.parse(byId("index").textContent);

// A child that is false, null or empty is left out.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.flat().filter(Boolean));
  return made;
}

const link = (href, ...children) => Object.assign(element("a", "", ...children), { href });
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const modified = (event) => event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;

function unfold(node) {
  for (let fold = node.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

// Whether the filter and the fold of dropped candidates leave it on the page. This asks for no layout.
const isShown = (node) => !node.closest("[hidden], .folded .grid .dropped");

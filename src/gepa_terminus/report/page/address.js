// The address holds all that the page shows: `#PLACE?NAME=VALUE&...`. A place is an element's id, or `trial-N`.
const FILTERS = ["q", "outcome", "cause", "pattern", "job"];

function parse(hash) {
  const [, place, query] = hash.match(/^#?([^?]*)\??(.*)$/s);
  const state = Object.fromEntries(new URLSearchParams(query));
  return { ...state, place: new URLSearchParams(`id=${place}`).get("id") };
}

function hashOf({ place, ...state }) {
  const query = new URLSearchParams(Object.entries(state).filter(([, value]) => value)).toString();
  return `#${encodeURIComponent(place)}${query && `?${query}`}`;
}

// Kept here too, since a browser refuses to rewrite the address if that is done too often.
let address = parse(location.hash);

function trialOf({ place }) {
  const number = Number(place.match(/^trial-(\d+)$/)?.[1]);
  return number in TRIALS ? number : null;
}

// A link's own state, with the filter that is in force.
function resolve(hash) {
  const kept = [...FILTERS, "dropped"].map((name) => [name, address[name]]);
  return { ...Object.fromEntries(kept), ...parse(hash) };
}

function announce(arrived) {
  dispatchEvent(new CustomEvent("address", { detail: { arrived } }));
}

// Go somewhere new, from which Back returns.
function go(state) {
  address = state;
  history.pushState({ fromPage: true }, "", hashOf(state));
  announce(true);
}

// Change what is shown here. Back does not undo it.
function amend(changes) {
  address = { ...address, ...changes };
  announce(false);
  history.replaceState(history.state, "", hashOf(address));
}

// An entry has no state until the page has seen it. One that has is scrolled by the browser to where it was.
function readAddress() {
  const arrived = !history.state;
  if (arrived) history.replaceState({ fromPage: false }, "");
  address = parse(location.hash);
  announce(arrived);
}

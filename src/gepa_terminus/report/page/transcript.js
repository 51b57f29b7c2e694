// One trial as three panes: its transcript, its outline and its tests.
const LINES_SHOWN = 16;

const pre = (text, className = "") => element("pre", `text ${className}`, text);
const tag = (className, words) => element("span", `tag ${className}`, words);
const fold = (className, summary, ...content) => element("details", className, element("summary", "", summary), ...content);
const block = (heading, ...content) => element("article", "", element("h3", "", heading), ...content);
const absent = (what) => element("p", "note", `This trial left no ${what}.`);

function clock(seconds) {
  const whole = Math.round(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

function duration(seconds) {
  const whole = Math.round(seconds);
  return whole < 60 ? `${seconds < 9.5 ? seconds.toFixed(1) : whole}s` : `${Math.floor(whole / 60)}m ${whole % 60}s`;
}

// The newest lines are in view, and the earlier ones are folded above them.
function screenOf(text) {
  const lines = text.trimEnd().replace(/\n{3,}/g, "\n\n").split("\n");
  const earlier = lines.length > LINES_SHOWN + 4 ? lines.splice(0, lines.length - LINES_SHOWN) : [];
  const folded = earlier.length && fold("more", count(earlier.length, "earlier line"), pre(earlier.join("\n")));
  return element("div", "screen", folded, pre(lines.join("\n")));
}

// A command says what it does at its start, so there it is the later lines that are folded.
function commandOf({ text, tool, notes }) {
  const lines = text.trimEnd().split("\n");
  const later = lines.length > LINES_SHOWN + 4 ? lines.splice(LINES_SHOWN) : [];
  return element(
    "div",
    "call",
    pre(lines.join("\n"), tool ? "command tool" : "command"),
    notes.length && element("small", "", notes.join(", ")),
    later.length && fold("more", count(later.length, "more line"), pre(later.join("\n"))),
  );
}

// An agent such as Claude Code has no signal for being done. It answers, and calls nothing.
const isFinalAnswer = ({ number, done, calls, output }, { length, cause, turns }) =>
  number === length && !(done || calls.length || output) && ["passed", "wrong_answer"].includes(cause) && turns.some((it) => it.calls.length);

function tagsOf(turn, trial) {
  return [
    turn.number === trial.citedTurn && tag("failed", trial.pattern),
    turn.number === trial.flagTurn && tag("ungraded", "flagged"),
    turn.done && tag("done", "said it was done"),
    isFinalAnswer(turn, trial) && tag("done", "final answer"),
  ];
}

function turnOf(turn, trial) {
  const time = turn.start !== null && element("small", "", `at ${clock(turn.start)}, took ${duration(turn.seconds)}`);
  const heading = [link(trial.hashOfTurn(turn.number), `Turn ${turn.number}`), time, ...tagsOf(turn, trial)];
  // A log whose turns cannot be told apart comes as one long reply.
  const said = turn.said.split("\n").length > 5 * LINES_SHOWN ? screenOf(turn.said) : element("p", "", turn.said);
  const made = block(heading, turn.said && said, ...turn.calls.map(commandOf));
  if (turn.output.trim()) made.append(screenOf(turn.output));
  made.className = "turn";
  made.dataset.turn = turn.number;
  return made;
}

function gist({ calls, said, done }) {
  const commands = calls.map(({ text }) => text.trim()).filter(Boolean).join("; ");
  return (commands || (calls.length ? "(waits)" : said) || (done ? "" : "(no command)")).slice(0, 160);
}

// The turns in order, as stretches: one turn, some repeats, or some that were left out to save room.
function stretchesOf({ turns, length }) {
  const stretches = [];
  let expected = 1;
  for (const turn of [...turns, { number: length + 1 }]) {
    if (turn.number > expected) stretches.push({ first: expected, last: turn.number - 1, turns: [] });
    const previous = stretches.at(-1);
    if (turn.repeat && previous?.turns[0]?.repeat) {
      previous.turns.push(turn);
      previous.last = turn.number;
    } else if (turn.number <= length) stretches.push({ first: turn.number, last: turn.number, turns: [turn] });
    expected = turn.number + 1;
  }
  return stretches;
}

function wordsFor({ first, last, turns }) {
  if (!turns.length) return `${count(last - first + 1, "turn")} left out, to keep the page small`;
  const seconds = turns.reduce((sum, turn) => sum + turn.seconds, 0);
  const what = turns.some(({ calls }) => calls.some(({ text }) => text.trim())) ? "the same commands" : "no command";
  return `${count(turns.length, "more turn")} of ${what}${seconds ? `, ${duration(seconds)}` : ""}`;
}

const isSingle = ({ turns }) => turns.length === 1 && !turns[0].repeat;
const spanOf = ({ first, last }) => (first === last ? `${first}` : `${first}–${last}`);

function stretchOf(stretch, trial) {
  if (isSingle(stretch)) return turnOf(stretch.turns[0], trial);
  const words = `${stretch.first === stretch.last ? "Turn" : "Turns"} ${spanOf(stretch)}: ${wordsFor(stretch)}`;
  if (stretch.turns.length) return fold("repeats", words, ...stretch.turns.map((turn) => turnOf(turn, trial)));
  const gap = element("p", "gap", words);
  gap.dataset.turn = stretch.first;
  return gap;
}

function outlineRow(stretch, trial) {
  const [turn] = stretch.turns;
  const words = isSingle(stretch) ? element(turn.calls.length ? "code" : "q", "", gist(turn)) : element("i", "", wordsFor(stretch));
  const tags = stretch.turns.flatMap((each) => tagsOf(each, trial));
  const start = turn?.start != null && element("small", "", clock(turn.start));
  const entry = link(trial.hashOfTurn(stretch.first), element("b", "", spanOf(stretch)), element("span", "", words, tags), start);
  entry.tabIndex = stretch.first === 1 ? 0 : -1;
  return element("tr", turn?.failed ? "failed" : "", element("td", "", entry));
}

function checkOf([passed, name, detail]) {
  const mark = Object.assign(element("span", `mark ${passed ? "solved" : "failed"}`), { role: "img" });
  mark.ariaLabel = passed ? "passed" : "failed";
  return element("li", "", mark, element("div", "", element("code", "", name), element("p", "note", detail)));
}

// Why it ended as it did, with links to where that shows.
function endingOf(trial) {
  const pointer = (turn) => link(trial.hashOfTurn(turn), turn ? `turn ${turn}` : "the tests");
  return [
    element("p", `reason ${trial.outcome}`, trial.reason),
    trial.pattern &&
      element("p", "note", "Pattern: ", element("code", "", trial.pattern), ", in ", pointer(trial.citedTurn), ". ", trial.evidence),
    trial.flag &&
      element("p", "caveat", "Flagged for ", element("code", "", trial.flag), trial.flagTurn && [", in ", pointer(trial.flagTurn)]),
  ];
}

function paneOf(name, ...content) {
  return Object.assign(element("div", `pane ${name}`, ...content), { tabIndex: 0, role: "region", ariaLabel: name });
}

function sideOf(trial) {
  const stretches = stretchesOf(trial);
  const where = [trial.stage, trial.job && `job ${trial.job}`, trial.length && count(trial.length, "turn")];
  const name = byId(`candidate-${trial.candidate}`) ? link(`#candidate-${trial.candidate}`, trial.name) : trial.name;
  const facts = element("span", "note", [...where, ...trial.facts].filter(Boolean).join(" · "));
  return element(
    "div",
    "side",
    element("p", "facts", element("b", "", name), tag(trial.outcome, trial.outcome), facts),
    paneOf("outline", stretches.length ? element("table", "keys", stretches.map((it) => outlineRow(it, trial))) : absent("turns")),
    paneOf(
      "transcript",
      endingOf(trial),
      trial.instruction && block("Task", element("p", "task", trial.instruction)),
      trial.opening && fold("more", "What the agent was told", pre(trial.opening.trimEnd())),
      stretches.length ? stretches.map((it) => stretchOf(it, trial)) : absent("transcript"),
      element("p", "note folder", `${trial.cut} ${trial.folder && `Folder: ${trial.folder}`}`),
    ),
    paneOf(
      "tests",
      element("ul", "checks", trial.checks.map(checkOf)),
      trial.output ? block("Test output", pre(trial.output.trimEnd())) : absent("test output"),
    ),
  );
}

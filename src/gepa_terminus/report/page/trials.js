// Everything from a trial goes into the page through textContent, and never as markup.
(() => {
  const byId = (id) => document.getElementById(id);
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const dialog = byId("trial");
  const SPEAKERS = new Map([["assistant", "Agent"], ["user", "Terminal"], ["system", "System"]]);
  let opened;

  function element(tag, className, ...children) {
    const made = Object.assign(document.createElement(tag), { className });
    made.append(...children);
    return made;
  }

  const block = (className, heading, ...content) => element("article", className, element("h3", "", heading), ...content);
  const pre = (text, className = "") => element("pre", `text ${className}`, text.trimEnd());

  function unpack(place) {
    const bytes = Uint8Array.from(atob(byId(`trial-${place}`).textContent), (letter) => letter.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  }

  // Terminus replies in JSON, which reads better as its thoughts and then its commands.
  function reply(content) {
    try {
      const { commands, ...rest } = JSON.parse(content);
      const typed = commands.map(({ keystrokes }) => keystrokes.replace(/\n$/, ""));
      const thoughts = Object.entries(rest).filter(([, value]) => value !== false && value !== "");
      return [
        ...thoughts.map(([name, value]) => {
          const words = typeof value === "string" ? value : JSON.stringify(value);
          return element("p", "", element("small", "", `${name.replaceAll("_", " ")}: `), words);
        }),
        ...typed.map((keys) => pre(keys, "command")),
        element("details", "more", element("summary", "", "As sent"), pre(content)),
      ];
    } catch {
      return [element("p", "", content)];
    }
  }

  function message({ role, content }, index, messages) {
    if (role === "gap") return element("p", "gap", content);
    if (role === "assistant") return block("agent", "Agent", ...reply(content));
    const opening = messages.slice(0, index).every((earlier) => earlier.role === "system");
    if (!opening) return block("", SPEAKERS.get(role) ?? role, pre(content));
    return element("details", "more", element("summary", "", "What the agent was told"), pre(content));
  }

  function check([passed, name, detail]) {
    const mark = element("span", `mark ${passed ? "solved" : "failed"}`);
    return element("li", "", mark, element("div", "", element("code", "", name), element("p", "note", detail)));
  }

  const neighbour = (step) => {
    const marks = all("button.mark", opened.closest("tr, li"));
    return marks[marks.indexOf(opened) + step];
  };

  async function open(mark) {
    opened = mark;
    const trial = await unpack(mark.dataset.trial);
    if (opened !== mark) return;
    const absent = (what) => element("p", "note", `This trial left no ${what}.`);
    byId("trial-task").textContent = trial.task;
    Object.assign(byId("trial-outcome"), { textContent: trial.outcome, className: `tag ${trial.outcome}` });
    Object.assign(byId("trial-reason"), { textContent: trial.reason, className: trial.outcome });
    byId("trial-facts").textContent = trial.facts.join(" · ");
    byId("trial-folder").textContent = `${trial.cut} ${trial.folder && `Folder: ${trial.folder}`}`;
    byId("transcript").replaceChildren(
      ...(trial.instruction ? [block("", "Task", element("p", "", trial.instruction))] : []),
      ...(trial.messages.length ? trial.messages.map(message) : [absent("transcript")]),
    );
    byId("tests").replaceChildren(
      element("ul", "checks", ...trial.checks.map(check)),
      trial.output ? block("", "Test output", pre(trial.output)) : absent("test output"),
    );
    byId("previous").disabled = !neighbour(-1);
    byId("next").disabled = !neighbour(1);
    if (!dialog.open) dialog.showModal();
    dialog.querySelector(".panes").scrollTop = 0;
  }

  function showPane(name) {
    for (const tab of all("[data-pane]")) {
      tab.setAttribute("aria-pressed", tab.dataset.pane === name);
      byId(tab.dataset.pane).hidden = tab.dataset.pane !== name;
    }
    dialog.querySelector(".panes").scrollTop = 0;
  }

  async function copy(button) {
    const text = button.nextElementSibling;
    getSelection().selectAllChildren(text); // Where the clipboard is refused, Ctrl-C then does it.
    await navigator.clipboard.writeText(text.textContent);
    getSelection().removeAllRanges();
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  }

  function switchTheme() {
    const { style } = document.documentElement;
    const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = dark ? "light" : "dark";
    dispatchEvent(new Event("theme"));
  }

  document.addEventListener("click", ({ target }) => {
    if (target.dataset.trial) open(target);
    else if (target.dataset.pane) showPane(target.dataset.pane);
    else if (target.matches(".copy")) copy(target);
    else if (target.id === "theme") switchTheme();
    else if (target.id === "previous" || target.id === "next") open(neighbour(target.id === "next" ? 1 : -1));
    else if (target.id === "close" || target === dialog) dialog.close();
  });
  dialog.addEventListener("keydown", ({ key }) => {
    const mark = neighbour({ ArrowLeft: -1, ArrowRight: 1 }[key]);
    if (mark) open(mark);
  });
  byId("filter")?.addEventListener("input", ({ target }) => {
    const wanted = target.value.trim().toLowerCase();
    for (const row of all(".grid tbody tr")) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
  });
  addEventListener("hashchange", () => document.querySelector("li:target > details")?.setAttribute("open", ""));
  showPane("transcript");
})();

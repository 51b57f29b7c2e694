(() => {
  const { Plotting, ColumnDataSource, HoverTool, TapTool, Range1d, FixedTicker, NumeralTickFormatter } = Bokeh;
  const frame = document.getElementById("chart");
  const legend = document.getElementById("legend");
  const chart = JSON.parse(frame.dataset.chart);
  const UNSCORED = -0.1;
  const [x, y, low, high] = ["x", "y", "low", "high"].map((field) => ({ field }));
  const leads = ({ status }) => status === "winner" || status === "leader";
  let view;
  Bokeh.set_log_level("warn");

  // A canvas knows nothing of the page's variables.
  function colour(name) {
    frame.style.color = `var(--${name})`;
    return getComputedStyle(frame).color;
  }

  function explain(symbol, tone, name) {
    const [entry, key] = ["span", "b"].map((tag) => document.createElement(tag));
    key.textContent = symbol;
    entry.style.setProperty("--tone", `var(--${tone})`);
    entry.append(key, name);
    legend.append(entry);
  }

  function sourceOf(rows) {
    const columns = Object.keys(rows[0]).map((name) => [name, rows.map((row) => row[name])]);
    return new ColumnDataSource({ data: Object.fromEntries(columns) });
  }

  // The winner, the seed and the line's dots are named first. A name that would lie on another is left out.
  function label(plot, points) {
    const [across, up] = [(frame.clientWidth - 60) / plot.x_range.end, (frame.clientHeight - 50) / 1.25];
    const rank = (point) => 4 * leads(point) + 2 * !point.number + point.trunk;
    const named = [];
    for (const point of points.toSorted((a, b) => rank(b) - rank(a))) {
      const clashes = (side) => (other) =>
        Math.abs(other.x - point.x) * across < 30 && Math.abs((other.y - point.y) * up + other.side - side) < 13;
      const side = [13, -13].find((side) => !named.some(clashes(side)));
      if (side) named.push({ ...point, side });
    }
    const style = { text_font: getComputedStyle(frame).fontFamily, text_font_size: "11px", text_color: colour("ink") };
    const place = { text_align: "right", text_baseline: "middle", x_offset: -2 };
    const source = sourceOf(named.map((point) => ({ ...point, down: -point.side })));
    plot.text(x, y, { field: "name" }, { source, y_offset: { field: "down" }, ...place, ...style });
  }

  function progress(plot) {
    const points = chart.points.map(({ rate, estimate, ...point }) => {
      const value = rate?.value ?? estimate ?? UNSCORED;
      const placed = value !== UNSCORED;
      return { ...point, scored: Boolean(rate), placed, y: value, low: rate?.low ?? value, high: rate?.high ?? value };
    });
    const placed = points.filter((point) => point.placed);
    const trunk = placed.filter((point) => point.trunk).sort((a, b) => a.number - b.number);
    if (trunk.length) plot.line(x, y, { source: sourceOf(trunk), color: colour("accent"), line_width: 2, alpha: 0.5 });
    if (placed.length) label(plot, placed);
    const kinds = [
      ["Ran every task", "●", "circle", 9, "muted", (point) => point.scored && !leads(point)],
      [points.some(({ status }) => status === "winner") ? "Winner" : "Leader", "◆", "diamond", 19, "accent", (point) => point.scored && leads(point)],
      ["Estimate", "○", "circle", 8, "accent", (point) => point.placed && !point.scored],
      ["Dropped", "|", "dash", 11, "faint", (point) => !point.placed && point.status === "dropped"],
      ["Ran some", "|", "dash", 11, "accent", (point) => !point.placed && point.status !== "dropped"],
    ];
    return kinds.flatMap(([name, symbol, marker, size, tone, belongs]) => {
      if (!points.some(belongs)) return [];
      const source = sourceOf(points.filter(belongs));
      source.selected.properties.indices.change.connect(() => {
        for (const index of source.selected.indices.slice(0, 1)) {
          dispatchEvent(new CustomEvent("go", { detail: `#candidate-${source.data.number[index]}` }));
          source.selected.indices = []; // So that the same dot can be chosen again.
        }
      });
      explain(symbol, tone, name);
      plot.segment(x, low, x, high, { source, color: colour("faint"), line_width: 1.5 });
      const angle = marker === "dash" ? Math.PI / 2 : 0;
      const colours = { line_color: colour(tone), fill_color: colour(symbol === "○" ? "card" : tone) };
      return plot.scatter(x, y, { source, marker, size, angle, ...colours, line_width: 2, nonselection_alpha: 1 });
    });
  }

  function allowance(plot) {
    const tones = ["accent", "ungraded", "solved", "failed", "muted", "ink"];
    return chart.curves.map(({ name, points }, index) => {
      const [source, color] = [sourceOf(points), colour(tones[index])];
      if (chart.curves.length > 1) explain("━", tones[index], name);
      plot.step(x, y, "after", { source, color, line_width: 2.5 });
      return plot.scatter(x, y, { source, color, size: 6 });
    });
  }

  async function draw() {
    const everything = chart.points ?? chart.curves.flatMap(({ points }) => points);
    const furthest = Math.max(...everything.map((point) => point.x)) || 1;
    const plot = Plotting.figure({
      sizing_mode: "stretch_both",
      tools: [],
      toolbar_location: null,
      x_range: new Range1d({ start: 0, end: 1.04 * furthest }),
      y_range: new Range1d({ start: chart.points?.some(({ rate }) => !rate) ? 1.7 * UNSCORED : -0.04, end: 1.12 }),
      x_axis_label: chart.axis,
      background_fill_color: null,
      border_fill_color: null,
      outline_line_color: null,
    });
    legend.replaceChildren();
    const renderers = chart.kind === "progress" ? progress(plot) : allowance(plot);
    plot.add_tools(new HoverTool({ renderers, tooltips: "@label" }));
    if (chart.kind === "progress") plot.add_tools(new TapTool({ renderers }));
    const [font, ink] = [getComputedStyle(frame).fontFamily, colour("muted")];
    for (const axis of [...plot.xaxes, ...plot.yaxes]) {
      axis.setv({ axis_line_color: null, major_tick_line_color: null, minor_tick_line_color: null });
      axis.setv({ major_label_text_color: ink, major_label_text_font: font, major_label_text_font_size: "12px" });
      axis.setv({ axis_label_text_color: ink, axis_label_text_font: font, axis_label_text_font_style: "normal" });
    }
    const ticker = new FixedTicker({ ticks: [0, 0.25, 0.5, 0.75, 1] });
    plot.yaxes[0].setv({ ticker, formatter: new NumeralTickFormatter({ format: "0%" }) });
    plot.xaxes[0].formatter = new NumeralTickFormatter({ format: `${chart.dollars ? "$" : ""}0,0[.]00[00]` });
    plot.xaxes[0].ticker.desired_num_ticks = 5;
    plot.xgrid.grid_line_color = null;
    Object.assign(plot.ygrid, { ticker, grid_line_color: colour("line") });
    view?.remove();
    view = await Plotting.show(plot, frame);
    frame.dataset.drawn = colour("card");
  }

  let drawing = draw();
  const redraw = () => (drawing = drawing.then(draw));
  addEventListener("theme", redraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
})();

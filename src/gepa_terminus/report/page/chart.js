(() => {
  const frame = document.getElementById("chart");
  const chart = JSON.parse(frame.dataset.chart);
  const UNSCORED = -0.08;
  // Plotly reads tags in its labels, links among them.
  const label = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

  function colour(name) {
    frame.style.color = `var(--${name})`;
    return getComputedStyle(frame).color;
  }

  function markers(name, points, marker) {
    const reach = (end) => points.map(({ rate }) => (rate ? Math.abs(rate[end] - rate.value) : null));
    return {
      name,
      marker,
      mode: "markers",
      x: points.map(({ x }) => x),
      y: points.map(({ rate }) => rate?.value ?? UNSCORED),
      error_y: { array: reach("high"), arrayminus: reach("low"), color: colour("faint"), thickness: 1.5, width: 0 },
      text: points.map((point) => label(point.label)),
      customdata: points.map(({ number }) => number),
      hoverinfo: "text",
      cliponaxis: false,
    };
  }

  function progress() {
    const leads = ({ status }) => status === "winner" || status === "leader";
    const [scored, unscored] = [true, false].map((wanted) => chart.points.filter(({ rate }) => !!rate === wanted));
    const tick = (name) => ({ symbol: "line-ns", size: 10, line: { width: 2, color: colour(name) } });
    const dropped = ({ status }) => status === "dropped";
    const best = scored.filter(leads);
    return [
      markers("Ran every task", scored.filter((point) => !leads(point)), { size: 10, color: colour("muted") }),
      markers(best[0]?.status === "winner" ? "Winner" : "Leader", best, { size: 15, symbol: "diamond", color: colour("accent") }),
      markers("Ran some", unscored.filter((point) => !dropped(point)), tick("accent")),
      markers("Dropped", unscored.filter(dropped), tick("faint")),
    ].filter(({ x }) => x.length);
  }

  function allowance() {
    const colours = ["accent", "ungraded", "solved", "failed", "muted", "ink"];
    return chart.curves.map(({ name, x, y }, index) => ({
      name: label(name),
      x,
      y,
      mode: "lines",
      line: { shape: "hv", width: 2.5, color: colour(colours[index]) },
      hovertemplate: "%{y:.0%} within %{x}<extra></extra>",
    }));
  }

  function draw() {
    const traces = chart.kind === "progress" ? progress() : allowance();
    const axis = { gridcolor: colour("line"), zeroline: false, fixedrange: true, automargin: true };
    const strip = chart.points?.some(({ rate }) => !rate);
    const layout = {
      font: { family: getComputedStyle(frame).fontFamily, size: 12, color: colour("muted") },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      margin: { l: 44, r: 14, t: 8, b: 44 },
      showlegend: traces.length > 1,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      hoverlabel: { bgcolor: colour("card"), bordercolor: colour("faint"), font: { color: colour("ink") } },
      xaxis: { ...axis, title: { text: chart.axis }, rangemode: "tozero", showgrid: false, hoverformat: ",.2f", tickprefix: chart.dollars ? "$" : "" },
      yaxis: { ...axis, range: [strip ? 1.7 * UNSCORED : -0.03, 1.05], tickformat: ".0%", tickvals: [0, 0.25, 0.5, 0.75, 1] },
    };
    return Plotly.react(frame, traces, layout, { responsive: true, displayModeBar: false });
  }

  draw().then(() => {
    frame.on("plotly_click", ({ points: [{ customdata }] }) => {
      if (customdata !== undefined) location.hash = `candidate-${customdata}`;
    });
  });
  addEventListener("theme", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
})();

// Draws each .chart from its data attributes, again when the theme changes.

const PALETTE = ["#2f7de1", "#e08a1e", "#2a9d76", "#c8538c", "#8367d6", "#6b8fa3", "#a3a020", "#d9534f"];
const NAMED = { created: "--good", updated: "--accent", deleted: "--bad", fatal: "--bad" };
const LONGEST_LABEL = 34;

// Plotly reads tags in labels.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const shortened = (text) => (text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL - 1)}…` : text);

// For each kind, what it adds to a trace and to the layout.
const KINDS = {
  years: () => [{ type: "bar" }, { xaxis: { type: "linear", tickformat: "d" } }],
  months: () => [{ mode: "lines" }, { xaxis: { type: "date" } }],
  trend: () => [{ mode: "lines+markers" }, { yaxis: { rangemode: "tozero" } }],
  changes: () => [{ type: "bar" }, { height: 340, yaxis: { type: "log", dtick: 1, range: [-0.3, null], autorange: "max" } }],
  failures: () => [{ type: "bar" }, { barmode: "stack", bargap: 0.5, yaxis: { rangemode: "nonnegative" } }],
  ranking: (labels, values) => [
    { type: "bar", orientation: "h", x: values, y: labels.map(plain), text: values.map((n) => n.toLocaleString("en")), textposition: "outside", cliponaxis: false },
    {
      height: 16 + 22 * labels.length,
      hovermode: "y",
      margin: { t: 4, r: 56, b: 4, l: 8 },
      xaxis: { visible: false, type: "linear" },
      yaxis: { type: "category", autorange: "reversed", showgrid: false, ticklabelstandoff: 6, tickvals: labels.map(plain), ticktext: labels.map(shortened).map(plain) },
    },
  ],
};

function draw(chart) {
  const color = (name) => getComputedStyle(chart).getPropertyValue(name);
  const series = JSON.parse(chart.dataset.series);
  let own = {};
  const traces = series.map(([name, points], index) => {
    const [labels, values] = [points.map(([label]) => label), points.map(([, value]) => value)];
    const [trace, layout] = KINDS[chart.dataset.kind](labels, values);
    const marker = { color: name in NAMED ? color(NAMED[name]) : PALETTE[index % PALETTE.length] };
    own = layout;
    return { name: plain(name), x: labels.map(plain), y: values, marker, ...trace };
  });
  const axis = { automargin: true, fixedrange: true, gridcolor: color("--line"), zerolinecolor: color("--line") };
  const layout = {
    height: 250,
    margin: { t: 8, r: 8, b: 8, l: 8 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: color("--quiet"), family: getComputedStyle(chart).fontFamily, size: 12 },
    hovermode: "x unified",
    hoverlabel: { bgcolor: color("--card"), font: { color: color("--ink") } },
    showlegend: series.length > 1,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    ...own,
    xaxis: { ...axis, type: "category", showgrid: false, nticks: 12, ...own.xaxis },
    yaxis: { ...axis, tickformat: ",~r", ...own.yaxis },
  };
  Plotly.react(chart, traces, layout, { displayModeBar: false, responsive: true });
}

const drawAll = () => document.querySelectorAll(".chart").forEach(draw);
drawAll();
addEventListener("themed", drawAll);

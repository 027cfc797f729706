// What the charts of one run over time share: one axis of hours, along which they zoom together.

const HOUR = 3600;
/** The seconds that the charts show until other hours are typed. */
let runSpan = [0, HOUR];
let keeping;

/** `options.gaps` are the stretches that the chart has no data for: their ends in seconds, and the line if only one. */
function timeChart(place, title, height, span, { gaps, ...options }) {
  runSpan = span;
  const { xAxis, dataZoom } = typedHours();
  const zoom = { ...dataZoom, filterMode: "none", labelFormatter: (hours) => number(hours), textStyle: { color: themed("soft") } };
  const drawn = chart(place, title, height, {
    xAxis: axis("Time (h)", { ...xAxis, axisLabel: { showMinLabel: false, showMaxLabel: false } }),
    dataZoom: [{ type: "slider", height: 16, bottom: 8, showDataShadow: false, ...zoom }],
    ...options,
    series: [...options.series, overlay(gaps, gapShape)],
    // With fixed margins, the same hour lies at the same place in every chart.
    grid: { left: timeMargin(), bottom: 74, outerBoundsMode: "none", ...options.grid },
  });
  drawn.on("datazoom", () => {
    const { startValue, endValue } = drawn.getOption().dataZoom[0];
    [field("from").value, field("to").value] = [startValue, endValue].map((hours) => Number(hours.toPrecision(6)));
    zoomTimelines(drawn);
    clearTimeout(keeping); // browsers limit how often the address may change
    keeping = setTimeout(() => keep(["from", "to"]), 300);
  });
}

const timeMargin = () => Math.min(document.body.clientWidth / 4, 130);
const linesAxis = (names, more = {}) => namesAxis(names, { width: timeMargin() - 10, ...more });
const outside = ([from, to], line) => [[-Infinity, from, line], [to, Infinity, line]];

/** Shaded, so that it is not taken for a time in which nothing happened. */
function gapShape(at, [from, to, line], plot) {
  const across = (seconds) => (Number.isFinite(seconds) ? at([seconds / HOUR, 0])[0] : seconds);
  const [left, right] = [Math.max(across(from), plot.x), Math.min(across(to), plot.x + plot.width)];
  if (right - left < 1) return group([]);
  const half = line === undefined ? plot.height / 2 : at([0, 0])[1] - plot.y;
  const top = line === undefined ? plot.y : at([0, line])[1] - half;
  const shape = { x: left, y: top, width: right - left, height: 2 * half };
  const words = { x: (left + right) / 2, y: top + half, text: "not on this page", align: "center", verticalAlign: "middle" };
  const label = { type: "text", style: { ...words, fill: themed("soft"), fontSize: 11 } };
  return group([{ type: "rect", name: "gap", shape, style: { fill: themed("rule"), opacity: 0.6 } }, ...(shape.width > 100 ? [label] : [])]);
}

/** The axis and its zoom for the hours in the controls, even beyond the run. An empty one stands for that end of the run. */
function typedHours() {
  const whole = runSpan.map((seconds) => seconds / HOUR);
  const typed = ["from", "to"].map((name, end) => (field(name).value ? field(name).valueAsNumber : whole[end]));
  const sound = ($("#hours-note").hidden = typed[0] < typed[1]);
  const [startValue, endValue] = sound ? typed : whole;
  return { xAxis: { min: Math.min(whole[0], startValue), max: Math.max(whole[1], endValue) }, dataZoom: { startValue, endValue } };
}

function zoomTimelines(dragged) {
  for (const drawn of $$("#one-run .chart").map(echarts.getInstanceByDom)) {
    if (drawn !== dragged) drawn.setOption(typedHours());
  }
}

/** Rectangles from `value`: start and end in seconds, the line, and the top and height as shares of that line. */
const blocks = (items, more = {}) => ({
  type: "custom",
  data: items,
  clip: true,
  encode: { x: [0, 1], y: 2 },
  progressive: 0,
  renderItem: ({ dataIndex }, { coord, size, visual }) => {
    const { value: [from, to, line, top, share], stroke } = items[dataIndex];
    const [[left, middle], [right], [, height]] = [coord([from / HOUR, line]), coord([to / HOUR, line]), size([0, 1])];
    const shape = { x: left, y: middle + (top - 0.5) * height, width: Math.max(right - left, 1), height: share * height };
    return { type: "rect", shape, style: { fill: visual("color"), stroke, lineWidth: 1 } };
  },
  ...more,
});

// What all charts share: the page's colours, tooltips of plain text, and keeping to their box.

const darkness = matchMedia("screen and (prefers-color-scheme: dark)");
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const SYMBOLS = ["circle", "rect", "triangle", "diamond", "roundRect"];

/** On a dark page, black and navy would vanish. */
function look(policy) {
  const own = data.policies[policy].colour;
  const dark = darkness.matches && !$(".printing");
  const colour = dark ? echarts.color.lerp(0.35, [own, "#fff"]) : own;
  return { color: colour, symbol: SYMBOLS[policy % SYMBOLS.length], symbolSize: 9 };
}

/** Without the last digits, or an axis would spread out figures that differ only by rounding. */
const plotted = (metric, value) => Number((value * metric.scale).toPrecision(9));

const axis = (name, more = {}) => ({
  type: "value",
  name,
  scale: true,
  nameLocation: "middle",
  nameGap: 26,
  nameTextStyle: { color: themed("soft") },
  axisLine: { onZero: false, lineStyle: { color: themed("rule") } },
  splitLine: { lineStyle: { color: themed("shade") } },
  ...more,
  axisLabel: { color: themed("soft"), hideOverlap: true, ...more.axisLabel },
});

/** Names from top to bottom. */
const namesAxis = (names, more = {}) =>
  axis("", {
    type: "category",
    data: names,
    inverse: true,
    axisLabel: { width: Math.min(innerWidth / 3, 230), overflow: "truncate", ...more },
  });

const legend = (more = {}) => ({
  type: "scroll",
  selectedMode: false, // the controls choose what is shown, for the whole page
  top: 24,
  textStyle: { color: themed("ink") },
  pageTextStyle: { color: themed("ink") },
  ...more,
});

/** A series that draws `shape(at, row, plot)` for each row, and leaves the axes as they are.
 * `at` turns values into pixels, and `plot` is the box between the axes. */
const overlay = (rows, shape, more = {}) => ({
  type: "custom",
  data: rows.map(() => []),
  clip: true,
  silent: true,
  renderItem: ({ dataIndex, coordSys }, { coord }) => shape(coord, rows[dataIndex], coordSys),
  ...more,
});

const group = (children) => ({ type: "group", children });

/** An arrowhead at the plot's edge for each end of an interval, in pixels, that lies beyond it. */
function cutMarks(ends, { x, y, width, height }, fill) {
  const within = (value, least, size) => Math.min(Math.max(value, least), least + size);
  return ends.flatMap(([endX, endY]) => {
    const tip = [within(endX, x, width), within(endY, y, height)];
    const [dx, dy] = [endX - tip[0], endY - tip[1]].map((beyond) => (Math.abs(beyond) > 0.5 ? Math.sign(beyond) : 0));
    const corner = (side) => [tip[0] - 9 * dx + side * 4 * dy, tip[1] - 9 * dy + side * 4 * dx];
    return dx || dy ? [{ type: "polygon", name: "cut", shape: { points: [tip, corner(1), corner(-1)] }, style: { fill } }] : [];
  });
}

/** An interval between two ends in pixels. Nothing, if there is none. */
const bar = (ends, plot, colour) =>
  ends.flat().some(Number.isNaN)
    ? []
    : [{ type: "polyline", shape: { points: ends }, style: { stroke: colour, lineWidth: 1.5 } }, ...cutMarks(ends, plot, colour)];

/** Adds a chart to `place`, or draws it in its first empty box. Each item's `tip` is the text shown on hover. */
function chart(place, title, height, options) {
  const box = $(".chart:empty", place) ?? place.appendChild(chartBox());
  Object.assign(box, { ariaLabel: title, style: `height: ${height}px` });
  const drawn = echarts.init(box, null, { renderer: options.many ? "canvas" : "svg" });
  const tips = (items) => [items].flat().map((item) => item.data?.tip ?? "");
  const tip = (items) => element("div", { style: "white-space: pre-line; max-width: 18rem" }, tips(items).join("\n"));
  const colours = { backgroundColor: themed("paper"), borderColor: themed("rule"), textStyle: { color: themed("ink") } };
  drawn.setOption({
    animation: false,
    title: { text: options.heading ?? "", left: 0, top: 2, padding: 0, textStyle: { color: themed("ink"), fontSize: 13 } },
    ...options,
    tooltip: { confine: true, formatter: tip, ...colours, ...options.tooltip },
    grid: { top: options.legend ? 56 : 10, left: 8, right: 18, bottom: 8, ...options.grid },
  });
  return drawn;
}

const chartBox = () => element("div", { className: "chart", role: "img" });

/** Charts that share a row narrow each other, so the `boxes` for all of them come before any is drawn. */
function clear(place, boxes = 0) {
  for (const box of $$(".chart", place)) echarts.dispose(box);
  place.replaceChildren(...Array.from({ length: boxes }, chartBox));
  return place;
}

function fitCharts() {
  for (const drawn of $$(".chart").map(echarts.getInstanceByDom)) {
    if (drawn.getWidth() !== drawn.getDom().clientWidth) drawn.resize();
    drawn.getZr().flush(); // printing does not wait for the next frame
  }
}
addEventListener("resize", fitCharts);

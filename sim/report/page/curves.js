// Charts with a line for each policy: one metric against another, over a sweep, and percentiles.

/** The points that differ from the chosen one only along the chosen dimension, in order. */
function pointsAlong({ along, point }) {
  if (!along) return [point];
  const own = [...data.points.keys()].filter((other) => along.held[other] === along.held[point]);
  return own.sort((a, b) => along.places[a] - along.places[b]);
}

/** A chart for each workload, in which `draw` gives the axes, a policy's `line` and any `extra` series of its. */
function drawLines(id, choice, draw) {
  const place = clear($(id), choice.workloads.length);
  for (const workload of choice.workloads) {
    const { line, extra = () => [], style = {}, ...axes } = draw(workload, choice.metricOf(workload));
    const lines = choice.policies.map((policy) => {
      const name = policyName(policy, runsOf(choice.point, workload, policy));
      return { type: "line", name, policy, data: line(policy, name), ...look(policy), ...style };
    });
    const heading = data.workloads[workload].title;
    const series = [...lines, ...lines.flatMap(({ policy, name }) => extra(policy, name))];
    const title = `${axes.yAxis.name} against ${axes.xAxis.name} for ${heading}`;
    chart(place, title, 300, { heading, legend: legend(), series, ...axes });
  }
}

function drawTradeOffs(choice) {
  const { against } = choice;
  $("#against-meaning").textContent = `${against.label}: ${against.meaning} Each marker is a mean over runs.`;
  drawLines("#trade-off", choice, (workload, metric) => ({
    xAxis: axis(against.label),
    yAxis: axis(metric.label),
    line: (policy, name) =>
      pointsAlong(choice).map((point) => {
        const [x, y] = [against, metric].map((each) => summary(each, point, workload, policy).mean);
        const values = `${against.label}: ${shown(against, x)}\n${metric.label}: ${shown(metric, y)}`;
        return { value: [plotted(against, x), plotted(metric, y)], tip: `${name}\n${data.points[point]}\n${values}` };
      }),
  }));
}

/** A few names wrap, so that a phone shows them all. Many are thinned out. */
function categories(names) {
  const width = Math.min(innerWidth - 100, 420) / names.length;
  const wrapped = { interval: 0, hideOverlap: false, overflow: "break", lineHeight: 14, width };
  return { type: "category", data: names, ...(names.length <= 6 && { axisLabel: wrapped, nameGap: 40 }) };
}

function drawSweeps(choice) {
  const { along } = choice;
  $("#sweep-part").hidden = !along;
  if (!along) return;
  drawLines("#sweep", choice, (workload, metric) => {
    const course = (policy) =>
      pointsAlong(choice).map((point) => ({ point, x: along.places[point], ...summary(metric, point, workload, policy) }));
    const band = (at, policy, plot) => {
      const known = course(policy).filter((each) => each.n);
      const edge = (end) => known.map((each) => at([each.x, (isNaN(each[end]) ? each.mean : each[end]) * metric.scale]));
      const points = [...edge("low"), ...edge("high").reverse()];
      const shade = { type: "polygon", shape: { points }, style: { fill: look(policy).color, opacity: 0.1 } };
      return group([shade, ...cutMarks(points, plot, themed("soft"))]); // grey, since the policies' marks coincide
    };
    return {
      xAxis: axis(along.name, along.names ? categories(along.names) : { type: along.log ? "log" : "value" }),
      yAxis: axis(metric.label),
      line: (policy, name) =>
        course(policy).map((each) => ({
          value: [each.x, plotted(metric, each.mean)],
          tip: `${name}\n${data.points[each.point]}\n${shown(metric, each.mean)}${shownRange(metric, each)}`,
        })),
      extra: (policy, name) => [overlay([policy], band, { name })],
    };
  });
}

function drawPercentiles(choice) {
  const span = field("span");
  // log10(1 + seconds) keeps a wait of zero in sight.
  const ticks = [0, ...Array.from({ length: 9 }, (_, power) => Math.log10(1 + 10 ** power))];
  const axisLabel = { customValues: ticks, formatter: (place) => number(Math.round(10 ** place - 1)) };
  drawLines("#percentiles", choice, (workload) => ({
    xAxis: axis(`Seconds ${span.selectedOptions[0].text}`, { scale: false, axisLabel, axisTick: { show: false }, splitLine: { show: false } }),
    yAxis: axis("Jobs within it (%)"),
    style: { symbolSize: 4 },
    line: (policy, name) =>
      (data.percentiles[`${choice.point} ${workload} ${policy}`]?.[span.value] ?? []).map((seconds, i) => ({
        value: [seconds === null ? NaN : Math.log10(1 + seconds), data.levels[i]],
        tip: `${name}\n${data.levels[i]}% of jobs within ${number(seconds)} s`,
      })),
  }));
}

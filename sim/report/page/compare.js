// For each workload, the policies on one metric: a chart of their runs, and a table of differences.

/** `against` has the differences from the chosen baseline. */
function drawComparisons(choice, { verdicts, ...against }) {
  const place = clear($("#differences"));
  for (const workload of choice.workloads) {
    const metric = choice.metricOf(workload);
    const at = (policy) => [metric, choice.point, workload, policy];
    const rows = choice.policies
      .map((policy) => ({ policy, runs: runsOf(choice.point, workload, policy), change: figuresOf(against, ...at(policy)) }))
      .map((row) => ({ ...row, name: policyName(row.policy, row.runs), verdict: verdicts[row.change.verdict], ...summary(...at(row.policy)) }))
      .filter((row) => row.n);
    const title = `${metric.label} of ${data.workloads[workload].title}`;
    place.append(element("h3", {}, title), note(rows.length ? metric.meaning : "There are no figures for this choice."));
    if (!rows.length) continue;
    const baseRuns = runsOf(choice.point, workload, choice.baseline);
    drawRuns(place, title, metric, rows, summary(...at(choice.baseline)).mean);
    const headers = ["Policy", "Verdict", "Mean", `Minus ${policyName(choice.baseline, baseRuns)}`, "Ratio", "Ahead in", "p", "Worst run"];
    place.append(table(title, headers, ["label", "label"], rows.map((row) => comparedCells(metric, row, baseRuns))));
  }
}

function drawRuns(place, title, metric, rows, baseline) {
  const means = rows.map((row, line) => ({
    value: [plotted(metric, row.mean), line],
    itemStyle: { color: look(row.policy).color, opacity: 1 },
    tip: `${row.name}\nMean: ${shown(metric, row.mean)}${shownRange(metric, row)}`,
  }));
  const singles = rows.flatMap((row, line) =>
    measuredRuns(metric, row.runs).map((run) => ({
      value: [plotted(metric, metric.values[run.index]), line],
      itemStyle: { color: look(row.policy).color, opacity: 0.5 },
      tip: `${row.name}, ${run.label}: ${shown(metric, metric.values[run.index])}\nClick to open this run.`,
      run: run.run,
    })),
  );
  const interval = (at, row, plot) => {
    const ends = [row.low, row.high].map((end) => at([end * metric.scale, rows.indexOf(row)]));
    return group(bar(ends, plot, look(row.policy).color));
  };
  const base = isNaN(baseline) ? [] : [plotted(metric, baseline)];
  const line = { symbol: "none", silent: true, precision: 20, label: { show: false }, lineStyle: { color: themed("soft") } };
  chart(place, title, 62 + 22 * rows.length, {
    xAxis: axis(metric.label),
    yAxis: namesAxis(rows.map((row) => row.name), { interval: 0 }),
    series: [
      { type: "scatter", data: means, symbolSize: 12, markLine: { ...line, data: base.map((xAxis) => ({ xAxis })) } },
      { type: "scatter", data: singles, symbolSize: 6 },
      overlay(rows.filter((row) => !isNaN(row.low)), interval),
      { type: "scatter", data: base.map((value) => [value, 0]), symbolSize: 0, silent: true }, // keeps a hidden baseline on the axis
    ],
  }).on("click", (item) => item.data?.run && openRun(item.data.run));
}

const measuredRuns = (metric, runs) => runs.filter((run) => metric.values[run.index] !== null);

function comparedCells(metric, row, baseRuns) {
  const { runs } = row;
  const { difference, difference_low: low, difference_high: high, ratio, ahead, pairs, p_value } = row.change;
  const paired = pairs && row.verdict !== "baseline";
  const mark = (...sides) => (metric.of_jobs && sides.flat().some((run) => run.incomplete) ? "†" : "");
  const range = (found) => element("small", {}, shownRange(metric, found));
  const loss = (run) => metric.values[run.index] * -(metric.better || -1);
  const worst = measuredRuns(metric, runs).reduce((a, b) => (loss(b) > loss(a) ? b : a));
  const open = { onclick: () => openRun(worst.run), title: `Open ${worst.label}` };
  return [
    [element("i", { style: `background: ${data.policies[row.policy].colour}` }), row.name],
    ["better", "worse"].includes(row.verdict) ? element("span", { className: row.verdict }, row.verdict) : row.verdict || "–",
    [shown(metric, row.mean), range(row), mark(runs)],
    paired ? [(difference > 0 ? "+" : "") + shown(metric, difference), range({ low, high }), mark(runs, baseRuns)] : "–",
    paired ? number(ratio) : "–",
    paired && metric.better ? `${ahead} of ${pairs}` : "–",
    isNaN(p_value) ? "–" : p_value < 0.001 ? "<0.001" : p_value.toFixed(3),
    element("button", open, shown(metric, metric.values[worst.index])),
  ];
}

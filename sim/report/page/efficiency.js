// Efficiency against over- and under-utilization, for a workload, a tier or the whole cluster.

/** Each has a heading, and gives a policy's mean and interval on a metric. */
function subjectsOf({ point, workload, tier }) {
  const ofDevices = (name, place) => ({
    heading: `${name}, all workloads: ${data.basis}`,
    figures: (metric, policy) => {
      const [mean, low, high] = data.efficiency[`${metric.name} ${point} ${place}`]?.[policy] ?? [];
      return { mean: mean ?? NaN, low: low ?? NaN, high: high ?? NaN };
    },
  });
  const chosen = [
    workload >= 0 && { heading: data.workloads[workload].title, figures: (metric, policy) => summary(metric, point, workload, policy) },
    tier >= 0 && ofDevices(data.tiers[tier].title, tier),
  ].filter(Boolean);
  return chosen.length ? chosen : [ofDevices("The whole cluster", "all")];
}

function drawEfficiency(choice) {
  const metric = (name) => data.metrics.find((each) => each.name === name);
  const [gain, ...costs] = [`${choice.resource}_efficiency`, "overutilized_share", "underutilized_share"].map(metric);
  const known = (subject) => choice.policies.filter((policy) => gain && !isNaN(subject.figures(gain, policy).mean));
  const { true: filled = [], false: empty = [] } = Object.groupBy(subjectsOf(choice), (it) => known(it).length > 0);
  const place = clear($("#efficiency"), costs.length * filled.length);
  place.append(...empty.map(({ heading }) => note(`${heading}. No policy that is shown allocated ${RESOURCES[choice.resource]}.`)));
  for (const subject of filled) {
    for (const cost of costs) {
      const series = known(subject).flatMap((policy) => crossOf(choice, policy, subject, cost, gain));
      const title = `${gain.label} against ${cost.label} for ${subject.heading}`;
      chart(place, title, 280, { heading: subject.heading, legend: legend(), series, xAxis: axis(cost.label), yAxis: axis(gain.label) });
    }
  }
}

/** A policy's marker and its intervals along both axes, which widen to hold them. */
function crossOf({ point }, policy, subject, cost, gain) {
  const name = policyName(policy, runsOf(point, 0, policy));
  const [x, y] = [cost, gain].map((metric) => subject.figures(metric, policy));
  const words = (metric, own) => `${metric.label}: ${shown(metric, own.mean)}${shownRange(metric, own)}`;
  const marker = { value: [plotted(cost, x.mean), plotted(gain, y.mean)], tip: `${name}\n${words(cost, x)}\n${words(gain, y)}` };
  const reach = (metric, own, end) => plotted(metric, isNaN(own[end]) ? own.mean : own[end]);
  const intervals = [["low", "mean", "high", "mean"], ["mean", "low", "mean", "high"]];
  const cross = (at, [x1, y1, x2, y2], plot) => {
    const end = (across, up) => at([x[across] * cost.scale, y[up] * gain.scale]);
    return group(bar([end(x1, y1), end(x2, y2)], plot, look(policy).color));
  };
  return [
    { type: "scatter", name, data: [marker], ...look(policy), symbolSize: 12, itemStyle: { opacity: 1 }, z: 3 },
    overlay(intervals, cross),
    { type: "scatter", data: ["low", "high"].map((end) => [reach(cost, x, end), reach(gain, y, end)]), symbolSize: 0, silent: true },
  ];
}

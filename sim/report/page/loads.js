// How full one run's tiers, devices and queue were over time.

const UNITS = { cpu: "cores", memory: "GB", gpu: "GPUs" };
const CURVES = { requested: ["#8a949e", "dotted"], allocated: ["#0072B2", "solid"], demanded: ["#E69F00", "solid"] };

/** A line that holds each level from one edge to the next. */
function steps(edges, levels, words, more) {
  const point = (seconds, i) => {
    const level = levels[Math.min(i, levels.length - 1)];
    return { value: [seconds / HOUR, level], tip: `${words(level)}, at ${number(seconds / HOUR)} h` };
  };
  return { type: "line", step: "end", data: edges.map(point), showSymbol: false, ...more };
}

function drawShares(place, { tiers, span, window }, shownTiers, resource) {
  const words = "What the running jobs of all workloads requested, were allocated and demanded, as a mean over each step.";
  place.append(element("h3", {}, "Share of each tier's capacity"), note(`${words} Capacity counts every device, up or not.`));
  for (const { name, title } of data.tiers.filter((tier) => shownTiers.includes(tier.name) && tiers[tier.name])) {
    if (tiers[name][resource]) drawShare(place, title, { span, window, edges: tiers[name].edges, ...tiers[name][resource] }, resource);
    else place.append(note(`${title}: it has no ${RESOURCES[resource]}.`));
  }
}

function drawShare(place, title, { span, window, edges, capacity, curves, highest, peak }, resource) {
  const peaked = peak ? `Allocation peaked at ${number(peak.share)}%, at ${number(peak.time_s / HOUR)} h. ` : "";
  const tops = Object.entries(highest).map(([name, share]) => `${name} ${number(share)}%`);
  const subject = element("strong", {}, `${title}, ${number(capacity)} ${UNITS[resource]}. `);
  place.append(element("p", { className: "peak" }, subject, `${peaked}Highest step: ${tops.join(", ")}.`));
  const series = Object.entries(CURVES).map(([name, [color, type]]) =>
    steps(edges, curves[name], (share) => `${name}: ${number(share)}%`, { name, color, lineStyle: { type } }),
  );
  const marker = peak && { value: [peak.time_s / HOUR, peak.share], tip: peaked };
  if (peak) series.push({ type: "scatter", name: "peak allocation", data: [marker], symbol: "diamond", color: themed("ink"), z: 3 });
  timeChart(place, `Share of the capacity of the ${title.toLowerCase()}`, 250, span, {
    legend: legend({ top: 0 }),
    grid: { top: 30 },
    yAxis: axis("% of capacity", { scale: false, nameGap: 36, max: ({ max }) => (max <= 100 ? 100 : null) }),
    tooltip: { trigger: "axis" },
    series,
    gaps: outside(window),
  });
}

/** One scale for all devices. A pool that is overcommitted can be allocated more than its capacity. */
function heatColours() {
  const ends = [themed("shade"), themed("link")];
  return (share) => (share > 100 ? "#D55E00" : echarts.color.lerp(share / 100, ends));
}

function heatScale(heat) {
  const swatch = (background, width) => element("i", { style: `background: ${background}; width: ${width}rem` });
  const ramp = swatch(`linear-gradient(to right, ${heat(0)}, ${heat(100)})`, 7);
  return element("p", { className: "note scale" }, "0%", ramp, "100% of capacity", swatch(heat(101), 1), "over 100%");
}

function drawLoad(place, { load, span }, tiers, resource) {
  const { capacities, shares } = load[resource];
  const lines = [...load.lines.keys()].filter((line) => capacities[line] && tiers.includes(load.lines[line].tier));
  place.append(element("h3", {}, "Load by device"));
  if (!lines.length) return place.append(note(`These devices have no ${RESOURCES[resource]}.`));
  const [step, heat] = [(span[1] - span[0]) / shares[0].length, heatColours()];
  const items = lines.flatMap((line, row) =>
    shares[line].map((share, i) => ({
      value: [span[0] + i * step, span[0] + (i + 1) * step, row, 0, 1],
      itemStyle: { color: heat(share) },
      tip: `${load.lines[line].name}, from ${number((span[0] + i * step) / HOUR)} h
        ${number(share)}% of ${number(capacities[line])} ${UNITS[resource]}`,
    })),
  );
  const words = `The share of each line's own ${RESOURCES[resource]} allocated to jobs of all workloads, as a mean over each step.`;
  place.append(note(words), heatScale(heat));
  timeChart(place, "Load by device", 90 + 13 * lines.length, span, {
    many: true,
    yAxis: linesAxis(lines.map((line) => load.lines[line].name), { fontSize: 10 }),
    series: [blocks(items)],
    gaps: outside(span),
  });
}

function drawQueue(place, { queue, span, window }) {
  place.append(element("h3", {}, "Jobs waiting"), note("Of all workloads, as a mean over each step of the measured window."));
  timeChart(place, "Jobs waiting", 220, span, {
    yAxis: axis("Jobs", { scale: false, nameGap: 44 }),
    tooltip: { trigger: "axis" },
    series: [steps(queue.edges, queue.jobs, (jobs) => `${number(jobs)} jobs`, { color: themed("link") })],
    gaps: outside(window),
  });
}

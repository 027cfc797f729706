// One run's Gantt chart.

const KINDS = {
  running: "#0072B2",
  "killed, evicted or interrupted": "#D55E00",
  "preempted or moved": "#CC79A7",
  "transfer or overhead": "#E69F00",
  "other workloads": "#8a949e",
};

function kindOf({ workload, phase, ended_by }, workloads) {
  const [running, lost, moved, overhead, other] = Object.keys(KINDS);
  if (!workloads.includes(workload)) return other;
  if (["killed", "evicted", "interrupted", "time limit"].includes(ended_by)) return lost;
  if (phase !== "run") return overhead;
  return ["preempted", "migrated"].includes(ended_by) ? moved : running;
}

/** Gives each segment the first lane of its device that is free, and returns how many lanes each device has. */
function assignLanes(segments, devices) {
  const ends = devices.map(() => []);
  for (const segment of segments.sort((a, b) => a.start_s - b.start_s)) {
    const own = ends[segment.device];
    const free = own.findIndex((end) => end <= segment.start_s);
    own[(segment.lane = free < 0 ? own.length : free)] = segment.end_s;
  }
  return ends.map((own) => own.length);
}

function drawGantt(place, { gantt, jobs, span }, tiers, workloads) {
  const all = rowsOf(gantt.segments);
  const used = new Set(all.filter((it) => workloads.includes(it.workload)).map((it) => gantt.devices[it.device]));
  const devices = gantt.devices.filter((device) => used.has(device) && tiers.includes(device.tier));
  place.append(element("h3", {}, "Gantt chart"));
  if (!devices.length) return place.append(note("No job of this choice of workload and tier held a device in this time."));
  const segments = all.map((it) => ({ ...it, device: devices.indexOf(gantt.devices[it.device]) })).filter((it) => it.device >= 0);
  const [lanes, told] = [assignLanes(segments, devices), new Set(jobs.map((job) => `${job.workload} ${job.job}`))];
  const item = (it) => ({
    value: [it.start_s, it.end_s, it.device, 0.08 + (0.84 * it.lane) / lanes[it.device], 0.74 / lanes[it.device]],
    stroke: workloads.includes(it.workload) && told.has(`${it.workload} ${it.job}`) ? themed("ink") : undefined,
    tip: `${it.job} of ${it.workload}, on ${devices[it.device].name}
      ${it.phase} for ${number(it.end_s - it.start_s)} s from ${number(it.start_s / HOUR)} h; ended by: ${it.ended_by}
      ${it.instances} × (${number(it.cpu)} cores, ${number(it.memory)} GB, ${number(it.gpu)} GPUs)`,
  });
  const kinds = [...Map.groupBy(segments, (it) => kindOf(it, workloads))];
  const words = "Each bar is a job holding an allocation on a device. The jobs of the table are outlined.";
  place.append(note(`${words} Shown are ${devices.length} of the ${number(gantt.count)} devices.`));
  timeChart(place, "Gantt chart", 110 + 30 * devices.length, span, {
    many: true,
    legend: legend({ top: 0 }),
    grid: { top: 30 },
    yAxis: linesAxis(devices.map((device) => device.name)),
    series: kinds.map(([name, own]) => blocks(own.map(item), { name, color: KINDS[name] })),
    gaps: devices.flatMap((device, line) => outside(device.held, line)),
  });
}

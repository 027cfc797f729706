// Choosing one run, and the jobs that fared worst in it.

function offerRuns({ point, policies }) {
  const own = outcomes.filter((row) => row.point === point && policies.includes(row.policy));
  const labels = new Map(own.map((row) => [row.run, `${policyName(row.policy, [row])}, ${row.label}`]));
  offer("run", [...labels]);
}

function openRun(run) {
  field("run").value = run;
  keep(["run"]);
  field("run").focus({ preventScroll: true });
  $("#one-run").scrollIntoView();
  drawRun();
}

const drawRun = () => withUnpacked(() => `run-${field("run").value}`, drawDetail);

function drawDetail(detail) {
  const [run, { shown, resource }] = [field("run").value, picked()];
  const [stories, shares, gantt, load, queue] = ["#stories", "#shares", "#gantt", "#load", "#queue"].map((id) => clear($(id)));
  const link = element("a", { href: `runs/${run}/` }, `runs/${run}/`);
  const more = `The page is too small for this run's charts. To get them: sim.Results(FOLDER).chart("${run}").`;
  const lack = detail.absent ?? (detail.span ? "" : more);
  $("#run-note").replaceChildren(...(run ? [lack, " Its whole tables are in ", link, "."] : []));
  const workloads = shown.workload.map((workload) => data.workloads[workload].name);
  const tiers = shown.tier.map((tier) => data.tiers[tier].name);
  if (detail.jobs) drawStories(stories, detail.jobs.filter((job) => workloads.includes(job.workload)));
  if (detail.tiers) drawShares(shares, detail, tiers, resource);
  if (detail.gantt) drawGantt(gantt, detail, tiers, workloads);
  if (detail.load) drawLoad(load, detail, tiers, resource);
  if (detail.queue) drawQueue(queue, detail);
  $("#one-run").dataset.run = run;
}

function drawStories(place, jobs) {
  const title = "The jobs that waited longest, were killed or were late";
  const cells = (job) => [[job.job, element("small", {}, job.workload)], job.story, number(job.wait_s), number(job.kills)];
  const headers = ["Job", "What happened", "Wait (s)", "Kills and evictions"];
  const shownJobs = jobs.length ? table(title, headers, ["label", "long"], jobs.map(cells)) : note("There were none.");
  place.append(element("h3", {}, title), shownJobs);
}

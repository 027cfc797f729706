// The controls, which mirror the address, and the parts of the page that go with what they say.

const controls = $("#controls");
const field = (name) => controls.elements[name];
const RESOURCES = { cpu: "cores", memory: "memory", gpu: "GPUs" };
/** By control, the value that the address leaves out. */
const usual = { from: "", to: "" };

/** `options` are pairs of a value and its label. A control with nothing to choose between is hidden. */
function offer(name, options, chosen = 0) {
  field(name).replaceChildren(...options.map(([value, label = value]) => new Option(label, value)));
  field(name).parentElement.hidden = options.filter(([value]) => value).length < (name === "run" ? 1 : 2);
  usual[name] = options[chosen]?.[0] ?? "";
  restore(name);
}

/** An address may name what these results lack. */
function restore(name) {
  field(name).value = address().get(name) ?? usual[name];
  if (field(name).selectedIndex < 0) field(name).value = usual[name];
}

function restoreControls() {
  Object.keys(usual).forEach(restore);
  for (const box of $$("[name=policy]")) box.checked = !address().getAll("hide").includes(box.value);
}

function keep(names, newStep = true) {
  const kept = (name) => [field(name).value].filter((value) => value !== usual[name]);
  const hide = $$("[name=policy]:not(:checked)").map((box) => box.value);
  choose(Object.fromEntries(names.map((name) => (name === "policy" ? ["hide", hide] : [name, kept(name)]))), newStep);
}

function setUpControls() {
  const named = (items, label = "name") => items.map((item) => [item.name, item[label]]);
  offer("baseline", named(data.policies), data.baseline);
  offer("workload", [["", "All"], ...named(data.workloads)]);
  offer("tier", [["", "All"], ...named(data.tiers, "title")]);
  offer("metric", [["", "Each workload's headline"], ...named(data.metrics, "label")]);
  offer("resource", Object.entries(RESOURCES));
  offer("against", named(data.metrics, "label"), data.against);
  offer("point", data.points.map((point) => [point]), data.focus);
  offer("along", named(data.dimensions));
  offer("span", [["completion_s", "from submission to end"], ["wait_s", "in the queue"]]);
  const box = (value) => element("input", { type: "checkbox", name: "policy", value });
  $("#policies div").append(...data.policies.map(({ name }) => element("label", {}, box(name), " ", name)));
  for (const name of ["all", "none"]) {
    field(name).onclick = () => {
      for (const each of $$("[name=policy]")) each.checked = name === "all";
      $("[name=policy]").dispatchEvent(new Event("change", { bubbles: true }));
    };
  }
  controls.onsubmit = (event) => event.preventDefault();
  controls.hidden = false;
  restoreControls();
}

/** Each of `shown` lists the numbers of what is shown. `workload` and `tier` are -1 while all are. */
function picked() {
  const index = (name) => field(name).selectedIndex;
  const [baseline, point, workload, tier] = [index("baseline"), index("point"), index("workload") - 1, index("tier") - 1];
  const oneOrAll = (items, one) => (one < 0 ? [...items.keys()] : [one]);
  const policies = $$("[name=policy]").flatMap((box, policy) => (box.checked ? [policy] : []));
  const [workloads, tiers] = [oneOrAll(data.workloads, workload), oneOrAll(data.tiers, tier)];
  return {
    ...{ baseline, point, workload, tier, policies, workloads },
    shown: { baseline: [baseline], point: [point], workload: workloads, tier: tiers, policy: policies },
    metricOf: (own) => data.metrics[index("metric") ? index("metric") - 1 : data.workloads[own].headline],
    resource: field("resource").value,
    against: data.metrics[index("against")],
    along: data.dimensions[index("along")],
  };
}

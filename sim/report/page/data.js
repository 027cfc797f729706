// The results that the page carries, and how their numbers are worded.

/** JSON that was deflated and written in base 64 into the element with this id. */
async function unpack(id) {
  const bytes = Uint8Array.from(atob(document.getElementById(id).textContent), (sign) => sign.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

const unpacked = new Map();

/** Calls `draw` with the content of the element that `id` names, unless the reader moves on meanwhile.
 * What has been unpacked before is drawn at once, since printing does not wait. */
async function withUnpacked(id, draw) {
  const wanted = id();
  if (!unpacked.has(wanted)) unpacked.set(wanted, document.getElementById(wanted) ? await unpack(wanted) : {});
  if (wanted === id()) draw(unpacked.get(wanted));
}

/** Rows from named columns. */
const rowsOf = (columns) =>
  Object.values(columns)[0].map((_, i) => Object.fromEntries(Object.keys(columns).map((key) => [key, columns[key][i]])));

const data = await unpack("data");
/** One for each run and workload. `index` is its place in each metric's `values`. */
const outcomes = rowsOf(data.outcomes).map((row, index) => ({ ...row, index }));
const cells = Map.groupBy(outcomes, (row) => `${row.point} ${row.workload} ${row.policy}`);
const runsOf = (point, workload, policy) => cells.get(`${point} ${workload} ${policy}`) ?? [];

/** The figures of one metric, point, workload and policy, from tables by metric and cell. */
function figuresOf(tables, metric, point, workload, policy) {
  const cell = (point * data.workloads.length + workload) * data.policies.length + policy;
  const row = data.metrics.indexOf(metric);
  return Object.fromEntries(Object.entries(tables).map(([name, table]) => [name, table[row][cell] ?? NaN]));
}

const summary = (...where) => figuresOf(data.means, ...where);

const policyName = (policy, runs) => data.policies[policy].name + (runs.some((run) => run.oracle) ? " (oracle)" : "");

/** By their decimals. Making one takes far longer than using it. */
const formats = [];

/** Three significant figures and every whole digit, or more `decimals`. */
function number(value, decimals = 0) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  if (size && size < 1e-4) return value.toExponential(2).replace(/^-/, "−");
  const digits = Math.max(Number.isInteger(value) ? 0 : 2 - Math.floor(Math.log10(size)), decimals);
  formats[digits] ??= new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return formats[digits].format(value + 0).replace("-", "−");
}

const shown = (metric, value) => number(value * metric.scale, metric.decimals);
const shownRange = (metric, { low, high }) => (isNaN(low) ? "" : ` [${shown(metric, low)}, ${shown(metric, high)}]`);

// The findings, tables and figures that were written in Python, shown as far as they agree with the controls.

/** An element's `data-policy` and the like list numbers, of which one must be shown. */
function hideOthers({ shown }) {
  const wanted = ([key, numbers]) => numbers.trim().split(" ").some((number) => shown[key].includes(Number(number)));
  for (const part of $$("[data-point], [data-workload], [data-tier], [data-policy]")) {
    part.hidden = !Object.entries(part.dataset).every(wanted);
  }
}

/** `html` was escaped when the page was written. */
function showFindings({ policies }, html) {
  $("#findings").innerHTML = html;
  const hidden = data.policies.filter((_, policy) => !policies.includes(policy));
  $("#left-out").hidden = !hidden.length;
  $("#left-out").textContent =
    `${hidden.length} of ${data.policies.length} policies are hidden. The tests are still corrected for all of them.`;
}

/** A figure for a paper cannot be drawn again here. One that was drawn for another choice is folded, and says why. */
function foldFigures({ shown }) {
  for (const figure of $$("figure")) {
    const shows = JSON.parse(figure.dataset.shows);
    const some = (key) => shows[key]?.some((number) => shown[key].includes(number)) ?? true;
    const all = (key) => shows[key]?.every((number) => shown[key].includes(number)) ?? true;
    const reasons = [
      !some("point") && "at another point of the sweep",
      !all("baseline") && "against another baseline",
      !all("workload") && "with other workloads too",
      !all("tier") && "with other tiers too",
      !all("policy") && "with hidden policies",
    ].filter(Boolean);
    figure.hidden = !some("workload") || !some("tier");
    const [fold, label] = [$("details", figure), $("summary", figure)];
    label.textContent = `This figure was drawn ${reasons.join(", and ")}.`;
    if (label.hidden !== !reasons.length) fold.open = label.hidden = !reasons.length;
  }
}

// Draws the page, and again whatever a control changes.

/** The differences from each baseline, unpacked once it has been chosen. */
const against = [];

async function drawAll() {
  delete $("#one-run").dataset.run;
  const choice = picked();
  against[choice.baseline] ??= await unpack(`against-${choice.baseline}`);
  if (choice.baseline !== picked().baseline) return; // the reader has moved on
  filterRows(choice);
  drawComparisons(choice, against[choice.baseline]);
  drawTradeOffs(choice);
  drawSweeps(choice);
  drawPercentiles(choice);
  offerRuns(choice);
  drawRun();
}

const REDRAW = { run: drawRun, resource: drawRun, from: zoomTimelines, to: zoomTimelines };
document.addEventListener("change", ({ target }) => (REDRAW[target.name] ?? drawAll)());
darkness.addEventListener("change", drawAll);
setUpControls();
drawAll();

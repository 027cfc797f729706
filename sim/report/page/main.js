// Draws the page, and again whatever a control, the address or the colours change.

function drawAll() {
  delete $("#one-run").dataset.run;
  withUnpacked(
    () => `against-${picked().baseline}`,
    ({ findings, ...against }) => {
      const choice = picked();
      showFindings(choice, findings);
      hideOthers(choice);
      foldFigures(choice);
      drawEfficiency(choice);
      drawComparisons(choice, against);
      drawTradeOffs(choice);
      drawSweeps(choice);
      drawPercentiles(choice);
      offerRuns(choice);
      drawRun();
    },
  );
}

const REDRAW = { run: drawRun, from: zoomTimelines, to: zoomTimelines };
document.addEventListener("change", ({ target }) => {
  keep([target.name]);
  (REDRAW[target.name] ?? drawAll)();
});
addEventListener("address", () => {
  restoreControls();
  drawAll();
});
darkness.addEventListener("change", drawAll);
// A script sizes and colours the charts, so before it is printed the page takes the width and the colours of paper.
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    document.documentElement.classList.toggle("printing", event === "beforeprint");
    drawAll();
    fitCharts();
  });
}
setUpControls();
drawAll();

// Tables: making one, sorting any by a column, and laying them open for print.

/** `kinds` has each column's class. A cell is text, a node or a list of them. */
function table(title, headers, kinds, rows) {
  const head = headers.map((header, i) =>
    element("th", { scope: "col", className: kinds[i] ? "label" : "" }, element("button", {}, header)),
  );
  const cell = (content, i) => element("td", { className: kinds[i] ?? "" }, ...[content].flat());
  const body = element("tbody", {}, ...rows.map((cells) => element("tr", {}, ...cells.map(cell))));
  const grid = element("table", {}, element("thead", {}, element("tr", {}, ...head)), body);
  const box = element("div", { className: "scroll", tabIndex: 0, role: "region", ariaLabel: title }, grid);
  sortTable(grid);
  return box;
}

const leadingNumber = (text) => parseFloat(text.replace("−", "-").replace(/[,<]/g, ""));

const sortKey = (grid) => `sort ${grid.parentElement.ariaLabel}`;

/** As the address says, within each section. Cells without a number go last, either way. */
function sortTable(grid) {
  const [name, way] = address().getAll(sortKey(grid));
  const header = $$("thead th", grid).find((each) => each.textContent === name);
  if (!header && !$("[aria-sort]", grid)) return;
  const sign = way === "descending" ? -1 : 1;
  for (const each of $$("thead th", grid)) each.ariaSort = each !== header ? null : sign > 0 ? "ascending" : "descending";
  const order = (...rows) => {
    const texts = rows.map((row) => row.cells[header.cellIndex].textContent);
    if (header.classList.contains("label")) return sign * texts[0].localeCompare(texts[1], "en", { numeric: true });
    const [a, b] = texts.map(leadingNumber);
    return isNaN(a) - isNaN(b) || sign * (a - b);
  };
  for (const section of grid.tBodies) {
    section.unsorted ??= $$("tr:not(.heading)", section);
    section.append(...(header ? section.unsorted.toSorted(order) : section.unsorted));
  }
}

document.addEventListener("click", ({ target }) => {
  if (!target.matches("thead button")) return;
  const [grid, way] = [target.closest("table"), target.parentElement.ariaSort === "ascending" ? "descending" : "ascending"];
  choose({ [sortKey(grid)]: [target.textContent, way] });
  sortTable(grid);
});
addEventListener("address", () => $$("table").forEach(sortTable));
$$("table").forEach(sortTable);

addEventListener("beforeprint", () => {
  const closed = $$(".meanings:not([open])");
  for (const each of closed) each.open = true;
  addEventListener("afterprint", () => closed.forEach((each) => (each.open = false)), { once: true });
});

// Reads the benchmark, draws each section, and keeps the table and the selected row.
"use strict";

function rowsOf(report) {
  const rows = report.rows.map((row, index) => {
    const kind = [row.op, row.dtype, row.layout, row.epilogue !== "none" && row.epilogue].filter(Boolean).join(" ");
    const factors = row.operands?.split(", ", 2).join(", ");
    const described = (operands) => [operands, kind].filter(Boolean).join(" · ");
    return {...row, index, count: row.count ?? 1, brief: described(factors), about: described(row.operands)};
  });
  const total = weighted(rows.filter((row) => row.us > 0), "us");
  for (const row of rows) {
    if (row.us > 0) row.share = total > 0 ? row.count * row.us / total : 0;
  }
  return rows;
}

function startTable(rows, afterDrawing) {
  const number = (heading, value, format, columnTone) =>
    ({heading, kind: "number", value, cell: (row) => format(value(row)), tone: columnTone});
  const ratio = (a, b) => a > 0 && b > 0 ? a / b : undefined;
  const family = (row) => row.verified ? row.kernel?.split(":")[0] : "failed";
  const columns = filledColumns([
    {heading: "Row", value: (row) => row.name, cell: (row) => html("button", {class: "line"}, rowLabel(row))},
    number("Count", (row) => row.count, (count) => count.toLocaleString("en")),
    number("Time", (row) => row.us, duration),
    number("Share", (row) => row.share, percent),
    number("TFLOP/s", (row) => row.tflops, digits),
    number("GB/s", (row) => row.flops === 0 ? row.gbps : undefined, digits),
    number("Of peak", (row) => ratio(row.floor_us, row.us), percent),
    number("Vendor", (row) => row.peer_us, duration),
    number("Speed-up", (row) => row.speedup, times, (row) => tone(row.speedup)),
    number("Tuning", (row) => ratio(row.untuned_us, row.us), times),
    number("Change", (row) => row.change, signedPercent, verdictTone),
    {heading: "Kernel", value: family, cell: (row) => html("code", {title: row.error ?? row.kernel}, family(row)),
      tone: (row) => row.verified ? "" : "bad"},
    {heading: "Warning", value: (row) => row.warning, cell: (row) => row.warning, tone: () => "bad"}], rows);

  let sorted = columns.find((column) => column.heading === "Share") ?? columns[0];
  let ascending = false;
  const collator = new Intl.Collator("en", {numeric: true});
  const compare = (first, second) => {
    const [a, b] = [sorted.value(first), sorted.value(second)];
    if (a == null || b == null) return (a == null) - (b == null);
    return (sorted.kind === "number" ? a - b : collator.compare(a, b)) * (ascending ? 1 : -1);
  };
  const sortBy = (column) => {
    ascending = column === sorted ? !ascending : column.kind !== "number";
    sorted = column;
    draw();
    find("#rows [aria-sort] button").focus();
  };
  const heading = (column) =>
    html("th", {class: column.kind, "aria-sort": column !== sorted ? undefined : ascending ? "ascending" : "descending"},
      html("button", {click: () => sortBy(column)}, column.heading));
  const plain = (text) => text.toLowerCase().replaceAll("×", "x");

  function draw() {
    const words = plain(find("#rows input").value).split(/\s+/);
    const textOf = (row) => plain([row.name, row.about, row.kernel, family(row), row.verdict].join(" "));
    const shown = rows.filter((row) => words.every((word) => textOf(row).includes(word))).sort(compare);
    show("#rows .lead", shown.length === rows.length ? "Pick a heading to sort, or a row to see it in detail." :
      `${shown.length} of ${counted(rows.length, "row")}, with ${percent(sum(shown, (row) => row.share ?? 0))} of the time.`);
    show("#rows .scroll", table(columns, shown, {heading}));
    afterDrawing();
  }
  find("#rows input").addEventListener("input", draw);
  draw();
}

function start(report) {
  const rows = rowsOf(report);
  const timed = rows.filter((row) => row.us > 0).sort((a, b) => b.share - a.share);
  let selected = timed[0] ?? rows[0];
  const mark = () => {
    for (const node of document.querySelectorAll("[data-row]")) {
      node.classList.toggle("selected", Number(node.dataset.row) === selected.index);
    }
  };
  const select = (row) => {
    selected = row;
    find("#detail select").value = row.index;
    showDetail(row);
    mark();
  };

  showHeader(report, rows);
  showFigures(timed);
  showComparison(report.comparison, rows);
  find("#time").hidden = timed.length === 0;
  showTime(timed);
  showRace(timed);
  showSkips(report.skipped);
  startTable(rows, mark);
  show("#detail select", rows.map((row) => html("option", {value: row.index}, row.name)));

  find("#detail select").addEventListener("change", (event) => select(rows[event.target.value]));
  find("main").addEventListener("click", (event) => {
    const node = event.target.closest("[data-row]");
    if (!node) return mark();
    select(rows[node.dataset.row]);
    find("#detail").scrollIntoView({behavior: "smooth", block: "start"});
  });

  // The plots are drawn in pixels, so that their text keeps its size.
  let drawnWidth;
  const drawPlots = () => {
    if (drawnWidth === find("main").clientWidth) return;
    drawnWidth = find("main").clientWidth;
    drawRoofline(report, timed);
    select(selected);
  };
  drawPlots();
  new ResizeObserver(drawPlots).observe(find("main"));
}

start(JSON.parse(find("#data").textContent));

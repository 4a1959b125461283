// The sections on the workload as a whole.
"use strict";

const weighted = (rows, key) => sum(rows, (row) => row.count * row[key]);

function showHeader(report, rows) {
  const inputs = report.workload ?? [];
  const isWords = inputs.some((word) => word.includes("=") && !word.includes("/"));
  const names = inputs.map((file) => file === "-" ? "Standard input" : file.split("/").pop());
  const title = (isWords ? inputs.join(" ") : names.join(", ")) || (report.workload ? "Tuned problems" : "Benchmark");
  document.title = `${title} · Strop report`;
  show("#title", title);
  const date = report.date && `${report.date.replace("T", " ").slice(0, 16)} UTC`;
  show("#about", [report.model, report.architecture, date, report.strop && `Strop ${report.strop}`].filter(Boolean).join(" · "));

  const failures = rows.filter((row) => !row.verified).length;
  const badge = (count, kind, text) => count > 0 && html("span", {class: kind}, text);
  const slower = report.comparison?.slower ?? 0;
  const doubts = rows.filter((row) => row.warning).length;
  const skips = report.skipped?.length ?? 0;
  show("#badges",
    badge(rows.length - failures, "good",
      rows[0]?.source === "search" ? "a recorded search" : `${counted(rows.length - failures, "row")} verified`),
    badge(failures, "bad", `${counted(failures, "row")} failed`),
    badge(slower, "bad", counted(slower, "regression")),
    badge(doubts, "bad", `${counted(doubts, "row")} in doubt`),
    badge(skips, "muted", `${skips.toLocaleString("en")} skipped`));
}

function showFigures(rows) {
  const figure = (name, value, note, kind) =>
    html("div", {}, html("p", {}, name), html("strong", {class: kind}, value), html("p", {}, note));
  const against = (name, key, note) => {
    const both = rows.filter((row) => row[key] > 0 && !(key === "peer_us" && row.peer_starved));
    const ratio = weighted(both, key) / weighted(both, "us");
    const scope = both.length < rows.length ? `, on ${counted(both.length, "row")}` : "";
    return ratio > 0 && figure(name, times(ratio), note(both) + scope, tone(ratio));
  };
  const total = weighted(rows, "us");
  const floor = weighted(rows, "floor_us");
  show("#figures", total > 0 && [
    figure("Total time", duration(total), `${counted(sum(rows, (row) => row.count), "call")} of ${counted(rows.length, "problem")}`),
    against("Against the vendor", "peer_us", (both) =>
      `as fast in total; ${times(geometricMean(both, (row) => row.peer_us / row.us))} as a geometric mean`),
    against("Gain from tuning", "untuned_us", (both) => `from ${duration(weighted(both, "untuned_us"))} untuned`),
    floor > 0 && figure("Share of the peak", percent(floor / total), `the floor is ${duration(floor)}`)]);
}

function showComparison(comparison, rows) {
  if (!comparison) return;
  find("#comparison").hidden = false;
  const counts = [[comparison.slower, "slower"], [comparison.faster, "faster"], [comparison.same, "within the noise"],
    [comparison.failed, "failed"], [comparison.new, "new"], [comparison.missing.length, "missing"]];
  const told = counts.filter(([count]) => count > 0).map((pair) => pair.join(" ")).join(", ");
  show("#comparison .lead", `Compared with ${comparison.file}${comparison.model ? `, from ${comparison.model}` : ""}: ${told}.`);
  const changed = rows.filter((row) => row.verdict !== "same").sort((a, b) => (b.change ?? 0) - (a.change ?? 0));
  show("#comparison .scroll", changed.length > 0 && table([
    {heading: "Row", cell: rowLabel},
    {heading: "Verdict", cell: (row) => row.verdict, tone: verdictTone},
    {heading: "Before", kind: "number", cell: (row) => duration(row.old_us)},
    {heading: "Now", kind: "number", cell: (row) => duration(row.us)},
    {heading: "Change", kind: "number", cell: (row) => signedPercent(row.change), tone: verdictTone},
    {heading: "Noise", kind: "number", cell: (row) => percent(row.noise)}], changed));
}

const verdictTone = (row) => row.verdict === "faster" ? "good" : ["slower", "failed"].includes(row.verdict) ? "bad" : "";

/** `rows` are sorted by their share. */
function showTime(rows) {
  let few = 0;
  let share = 0;
  while (few < rows.length && share < 0.5) share += rows[few++].share;
  show("#time .lead", "Each row's time, times its count.", few < rows.length &&
    ` ${few === 1 ? "One row" : `${few} rows`} of ${rows.length.toLocaleString("en")} take${few === 1 ? "s" : ""} ${percent(share)} of it.`);
  const figures = (some) => [
    html("span", {class: "number"}, duration(weighted(some, "us"))),
    html("span", {class: "number muted"}, percent(sum(some, (row) => row.share)))];
  const line = (row) => {
    const floor = Math.min(1, (row.floor_us ?? 0) / row.us);
    return html("button", {class: "line", "data-row": row.index}, rowLabel(row),
      html("span", {class: "bar above", style: `width: ${100 * row.share / rows[0].share}%`},
        html("span", {class: "floor", style: `width: ${100 * floor}%`})),
      figures([row]));
  };
  const rest = (others) => html("div", {class: "line"},
    html("span", {class: "label muted"}, counted(others.length, "other row")), html("span"), figures(others));
  showList("#time .list", rows, 8, line, {rest});
}

function showRace(timedRows) {
  const rows = timedRows.filter((row) => row.floor_us > 0);
  find("#race").hidden = rows.length === 0;
  if (rows.length === 0) return;
  const runners = [["untuned_us", "untuned", "untuned"], ["peer_us", "vendor", "vendor"], ["us", "", "Strop"]]
    .filter(([key]) => rows.some((row) => row[key] > 0));
  const hasVendor = rows.some((row) => row.peer_us > 0);
  show("#race h2", hasVendor ? "Against the vendor and the floor" : "Against the floor");
  show("#race .legend", [...runners].reverse().map(([, kind, name]) => html("span", {}, html("i", {class: `dot ${kind}`}), name)),
    !hasVendor && html("span", {}, "No vendor kernel was timed."));

  const multiples = (row) => runners.filter(([key]) => row[key] > 0).map(([key]) => row[key] / row.floor_us);
  const all = [1, 2, ...rows.flatMap(multiples)];
  const scale = logScale(least(all), most(all) * 1.1, 5);
  const left = (multiple) => `left: ${100 * scale.at(multiple)}%`;
  const line = (row) => {
    const [first, last] = [least(multiples(row)), most(multiples(row))];
    return html("button", {class: "line", "data-row": row.index}, rowLabel(row),
      html("span", {class: "track"},
        scale.ticks.map((tick) => html("i", {class: tick === 1 ? "tick first" : "tick", style: left(tick)})),
        html("i", {class: "link", style: `${left(first)}; width: ${100 * (scale.at(last) - scale.at(first))}%`}),
        runners.map(([key, kind, name]) => row[key] > 0 &&
          html("i", {class: `dot ${kind}`, style: left(row[key] / row.floor_us), title: `${name}: ${duration(row[key])}`}))),
      html("span", {class: `number ${tone(row.speedup)}`}, times(hasVendor ? row.speedup : row.us / row.floor_us)));
  };
  const head = html("div", {class: "line"}, html("span", {class: "label"}),
    html("span", {class: "track"}, scale.ticks.map((tick) => html("small", {style: left(tick)}, tick === 1 ? "floor" : `${tick}×`))),
    html("small", {class: "number"}, hasVendor && "speed-up"));
  showList("#race .list", rows, 8, line, {head});
}

function showSkips(skips = []) {
  find("#skipped").hidden = skips.length === 0;
  show("#skipped .lead", `${counted(skips.length, "problem")} that Strop cannot serve. No figure on this page counts them.`);
  show("#skipped .scroll", table([
    {heading: "Place", cell: (skip) => html("code", {}, skip.file, skip.line && `:${skip.line}`)},
    {heading: "Reason", kind: "wraps", cell: (skip) => skip.reason}], skips));
}

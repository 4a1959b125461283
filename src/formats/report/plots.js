// Scales, and the two plots: the roofline and a search's convergence.
"use strict";

/** `at` maps a value to a fraction of the axis. */
function logScale(low, high, mostTicks) {
  const at = (value) => Math.log(value / low) / Math.log(high / low);
  const ticksOf = (steps, decades = 1) => {
    const ticks = [];
    for (let power = decades * Math.floor(Math.log10(low) / decades); 10 ** power <= high; power += decades) {
      for (const step of steps) ticks.push(Number((step * 10 ** power).toPrecision(3)));
    }
    return ticks.filter((tick) => tick >= low && tick <= high);
  };
  const choices = [[[1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8]], [[1, 1.5, 2, 3, 5, 7]], [[1, 2, 5]], [[1, 3]], [[1]], [[1], 2]];
  const ticks = choices.map((choice) => ticksOf(...choice)).find((each) => each.length <= mostTicks);
  return {at, ticks: ticks ?? ticksOf([1], 4)};
}

function countScale(count, mostTicks) {
  const steps = [1, 2, 5].flatMap((step) => [0, 1, 2, 3, 4, 5, 6].map((power) => step * 10 ** power));
  const step = least(steps.filter((each) => count / each <= mostTicks));
  const ticks = Array.from({length: Math.floor(count / step)}, (_, index) => (index + 1) * step);
  return {at: (value) => (value - 0.5) / count, ticks};
}

/** Draws a grid with its labels, and over it the marks that `draw(x, y)` gives in pixels. */
function plot(selector, {height, across, up, acrossTitle, upTitle}, draw) {
  const width = Math.max(find(selector).clientWidth, 240);
  const [left, right, top, bottom] = [48, width - 12, 26, height - 40];
  const x = (value) => left + across.at(value) * (right - left);
  const y = (value) => bottom - up.at(value) * (bottom - top);
  const label = (value) => value.toLocaleString("en", {maximumSignificantDigits: 3});
  show(selector, svg("svg", {width, height, role: "img", "aria-label": `${upTitle} against ${acrossTitle}`},
    across.ticks.map((tick) => [
      svg("line", {class: "grid", x1: x(tick), x2: x(tick), y1: top, y2: bottom}),
      svg("text", {x: x(tick), y: bottom + 16, "text-anchor": "middle"}, label(tick))]),
    up.ticks.map((tick) => [
      svg("line", {class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick)}),
      svg("text", {x: left - 7, y: y(tick) + 4, "text-anchor": "end"}, label(tick))]),
    svg("text", {x: (left + right) / 2, y: height - 4, "text-anchor": "middle"}, acrossTitle),
    svg("text", {x: 0, y: 13}, upTitle),
    draw(x, y)));
}

function drawRoofline(report, timedRows) {
  const rows = timedRows.filter((row) => row.flops > 0 && row.bytes > 0 && report.peak_tflops?.[row.peak] > 0);
  find("#roofline").hidden = rows.length === 0 || !(report.peak_gbps > 0);
  if (find("#roofline").hidden) return;

  // A CPU's TFLOP/s are all fractions.
  const [unit, perTera] = most(Object.values(report.peak_tflops)) < 10 ? ["GFLOP/s", 1e3] : ["TFLOP/s", 1];
  const slope = report.peak_gbps / 1e3 * perTera;
  const roofs = new Map();
  for (const name of new Set(rows.map((row) => row.peak))) {
    const peak = report.peak_tflops[name] * perTera;
    roofs.set(peak, [...roofs.get(peak) ?? [], name]);
  }
  const intensity = (row) => row.flops / row.bytes;
  const rate = (row) => row.flops / row.us / 1e6 * perTera;
  const ridges = [...roofs.keys()].map((peak) => peak / slope);
  const low = least([...rows.map(intensity), ...ridges]) / 2.5;
  const high = most([...rows.map(intensity), ...ridges]) * 2.5;
  const bottom = least([...rows.map(rate), low * slope]) / 1.4;
  const top = most([...rows.map(rate), ...roofs.keys()]) * 1.5;

  const kinds = [...new Set(rows.map((row) => row.op))];
  const colour = (kind) => `--kind: var(--kind-${kinds.indexOf(kind) % 5})`;
  show("#roofline .legend", kinds.map((kind) => html("span", {}, html("i", {class: "dot", style: colour(kind)}), kind)));
  const height = Math.min(420, Math.max(280, 0.8 * find("#roofline .plot").clientWidth));
  const axes = {across: logScale(low, high, 7), up: logScale(bottom, top, 7)};
  plot("#roofline .plot", {height, ...axes, acrossTitle: "FLOPs per byte", upTitle: unit}, (x, y) => {
    const angle = Math.atan2(y(2 * low * slope) - y(low * slope), x(2 * low) - x(low)) * 180 / Math.PI;
    return [
      [...roofs].map(([peak, names]) => [
        svg("path", {class: "roof", d: `M${x(low)},${y(low * slope)} L${x(peak / slope)},${y(peak)} H${x(high)}`}),
        svg("text", {x: x(high), y: y(peak) - 7, "text-anchor": "end"}, `${names.join(", ")}: ${digits(peak)} ${unit}`)]),
      svg("text", {x: 10, y: -7, transform: `translate(${x(low)} ${y(low * slope)}) rotate(${angle})`},
        `${digits(report.peak_gbps)} GB/s`),
      rows.map((row) => svg("circle",
        {"data-row": row.index, cx: x(intensity(row)), cy: y(rate(row)), r: 3.5 + 14 * Math.sqrt(row.share), style: colour(row.op)},
        svg("title", {}, `${row.name}\n${digits(rate(row))} ${unit}, ${percent(row.share)} of the time`)))];
  });
}

/** `trials` holds a time, or null for a failure, for each config in turn. */
function drawConvergence(trials, peerUs) {
  const passed = [...trials, peerUs].filter((us) => us > 0);
  const top = most(passed) * 1.15;
  const [unit, scale] = least(passed) >= 1000 ? ["ms", 1e-3] : ["µs", 1];
  const axes = {across: countScale(trials.length, 8), up: logScale(least(passed) / (1.05 * (top / least(passed)) ** 0.08) * scale, top * scale, 7)};
  plot("#convergence .plot", {height: 280, ...axes, acrossTitle: "configs tried", upTitle: unit}, (x, scaledY) => {
    const y = (us) => scaledY(us * scale);
    let best = Infinity;
    let path = "";
    trials.forEach((us, index) => {
      if (!(us > 0 && us < best)) return;
      path += path ? ` H${x(index + 1)} V${y(us)}` : `M${x(index + 1)},${y(us)}`;
      best = us;
    });
    const end = x(trials.length + 0.5);
    return [
      peerUs > 0 && [
        svg("line", {class: "peer", x1: x(0.5), x2: end, y1: y(peerUs), y2: y(peerUs)}),
        svg("text", {x: end, y: y(peerUs) + (peerUs < best ? 14 : -6), "text-anchor": "end", style: "fill: var(--vendor)"}, "vendor")],
      trials.map((us, index) => svg("circle", {class: us > 0 ? "trial" : "failure", cx: x(index + 1), cy: y(us > 0 ? us : top), r: 3},
        svg("title", {}, us > 0 ? duration(us) : "failed"))),
      svg("path", {class: "best", d: `${path} H${end}`})];
  });
}

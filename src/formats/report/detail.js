// The section on one row: why it has its kernel, and how the search went.
"use strict";

/** A candidate's name, which may break after each of its parameters. */
const kernelName = (name) => html("code", {}, name.split(/(?<=[:,])/).map((part) => [part, html("wbr")]));

function reasonFor(row) {
  const eligible = counted(row.why?.eligible ?? 0, "eligible candidate");
  const timed = row.search?.us.filter((us) => us > 0).length ?? 0;
  switch (row.source) {
    case "database": return `It won the tuning, which checked and timed ${timed} of ${eligible}.`;
    case "search": return `It has the best ${row.objective} of the ${counted(timed, "config")} that passed.`;
    case "priority": return `It has the highest priority of ${eligible}.`;
    case "named": return "It was asked for by name.";
    case "heuristic":
      return row.why?.notes.length > 0 ? "This problem has not been tuned." :
        `This problem has not been tuned, and it has the lowest estimate of ${eligible}.`;
    default: return "";
  }
}

function showWhy(row) {
  const {ranking = [], refusals = [], notes = [], refused = 0} = row.why ?? {};
  const columns = filledColumns([
    {heading: "The leading candidates", kind: "wraps", cell: (ranked) => kernelName(ranked.kernel)},
    {heading: "Measured", kind: "number", cell: (ranked) => duration(ranked.measured_us)},
    {heading: "Estimated", kind: "number", cell: (ranked) => duration(ranked.estimate_us)}], ranking);
  show("#why",
    html("h3", {}, "Why this kernel"),
    row.error && html("p", {class: "lead bad"}, `It failed: ${row.error}`),
    row.warning && html("p", {class: "lead bad"}, `Its figures are in doubt: ${row.warning}.`),
    row.kernel && html("p", {class: "lead"}, kernelName(row.kernel)),
    html("p", {class: "lead"}, row.why && reasonFor(row), notes.map((note) => ` Note: ${note}.`),
      row.peer_us > 0 && [" The vendor's best, ", kernelName(row.peer_kernel ?? ""), `, takes ${duration(row.peer_us)}`,
        row.peer_fused === false ? " without the epilogue." : "."]),
    ranking.length > 0 && html("div", {class: "scroll"}, table(columns, ranking)),
    refusals.length > 0 && html("details", {}, html("summary", {}, `${refused} refused`),
      html("ul", {}, refusals.map((refusal) => html("li", {}, kernelName(refusal.kernel), `: ${refusal.reason}`)),
        refused > refusals.length && html("li", {}, html("code", {}, "strop explain --all"), " gives the rest."))));
}

function showConvergence(row) {
  const trials = row.search.us;
  const best = least(trials.filter((us) => us > 0));
  const near = trials.findIndex((us) => us > 0 && us <= 1.05 * best) + 1;
  show("#convergence .lead", `Config ${near} of ${trials.length} came within 5% of the best. The line is the best so far.`,
    trials.includes(null) && " Red dots failed.",
    row.search.order === "estimate" && " The search was an earlier one, so the configs stand in the order of their estimates.");
  drawConvergence(trials, row.peer_us);
}

function showParameters({parameters}) {
  const loss = (parameter, value) => value.us / least(parameter.values.map((each) => each.us)) - 1;
  const weight = (parameter) => most(parameter.values.map((value) => loss(parameter, value)));
  show("#parameters .lead", parameters.length === 0 ? "The search varied none of this kernel's parameters." :
    "How much slower the best config with each value was. The parameter with the most to lose is first.");
  show("#parameters .list", [...parameters].sort((a, b) => weight(b) - weight(a)).map((parameter) =>
    html("div", {class: "line"}, html("code", {}, parameter.name),
      html("span", {class: "values"}, parameter.values.map((value) => {
        const lost = loss(parameter, value);
        return html("span", {
          class: value.value === parameter.chosen ? "chosen" : "",
          style: `--loss: ${Math.min(50, 70 * lost)}%`,
          title: `${duration(value.us)}, the best of ${counted(value.tried, "config")}`,
        }, value.value, html("small", {}, lost === 0 ? "best" : signedPercent(lost)));
      })))));
}

function showDetail(row) {
  show("#operands", [row.about, row.us > 0 && duration(row.us), counted(row.count, "call")].filter(Boolean).join(" · "));
  showWhy(row);
  find("#search").hidden = !row.search?.us.some((us) => us > 0);
  if (find("#search").hidden) return;
  showConvergence(row);
  showParameters(row.search);
}

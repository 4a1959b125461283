// Numbers as text, and elements. Data reaches the page only as text nodes and attribute values, never as markup.
"use strict";

const find = (selector) => document.querySelector(selector);
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const geometricMean = (items, value) => Math.exp(sum(items, (item) => Math.log(value(item))) / items.length);

/** Three digits, and more only before the point. */
function digits(value) {
  if (!Number.isFinite(value)) return "";
  const precision = {minimumSignificantDigits: 3, maximumSignificantDigits: 3};
  return value.toLocaleString("en", value >= 100 || value === 0 ? {maximumFractionDigits: 0} : precision);
}

function duration(us) {
  if (!Number.isFinite(us)) return "";
  return us >= 999500 ? `${digits(us / 1e6)} s` : us >= 999.5 ? `${digits(us / 1e3)} ms` : `${digits(us)} µs`;
}

const times = (ratio) => Number.isFinite(ratio) ? `${ratio.toFixed(ratio < 10 ? 2 : ratio < 100 ? 1 : 0)}×` : "";
const percent = (share) => Number.isFinite(share) ? `${(100 * share).toFixed(Math.abs(share) < 0.1 ? 1 : 0)}%` : "";
const signedPercent = (change) => (change > 0 ? "+" : change < 0 ? "−" : "") + percent(Math.abs(change));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
/** The class for a speed-up. */
const tone = (ratio) => ratio >= 1.02 ? "good" : ratio <= 0.98 ? "bad" : "";

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      node.addEventListener(name, value);
    } else if (value !== undefined) {
      node.setAttribute(name, value);
    }
  }
  for (const child of children.flat(Infinity)) {
    if (child !== undefined && child !== null && child !== false) node.append(child);
  }
  return node;
}

/** An attribute that is a function is a listener. Children may be nested lists, with gaps. */
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function show(selector, ...children) {
  find(selector).replaceChildren();
  fill(find(selector), {}, children);
}

const rowLabel = (row) => html("span", {class: "label", title: `${row.name}\n${row.about}`},
  html("b", {}, row.name), html("small", {}, row.brief));

/** Shows the first few items, and the rest on demand. `rest` may sum up those that are left out. */
function showList(selector, items, limit, line, {head, rest} = {}) {
  const hidden = items.length > limit + 2 ? items.slice(limit) : [];
  const expand = () => showList(selector, items, items.length, line, {head});
  show(selector, head, items.slice(0, items.length - hidden.length).map(line), hidden.length > 0 && [
    rest?.(hidden), html("button", {class: "more", click: expand}, `Show all ${counted(items.length, "row")}`)]);
}

/** A column has a `heading` and a `cell(item)`, and may have a `kind`, which is its class, and a `tone(item)`. */
function table(columns, items, {heading = (column) => html("th", {class: column.kind}, column.heading)} = {}) {
  const cell = (column, item) => html("td", {class: `${column.kind ?? ""} ${column.tone?.(item) ?? ""}`}, column.cell(item));
  return html("table", {},
    html("thead", {}, html("tr", {}, columns.map(heading))),
    html("tbody", {}, items.map((item) =>
      html("tr", {"data-row": item.index}, columns.map((column) => cell(column, item))))));
}

const filledColumns = (columns, items) => columns.filter((column) => items.some((item) => column.cell(item)));

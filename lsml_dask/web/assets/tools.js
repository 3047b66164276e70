// The bar above items and results: finding, filters, captions and groups. Each of them only changes the address.

import { changed, go, link, place } from "./address.js";
import { busy, request } from "./api.js";
import { $, element, on, onSubmit, onTyped, setOptions, setText } from "./dom.js";
import { closeMenu } from "./menus.js";
import { complain } from "./notices.js";
import { status } from "./status.js";

const EQUALITY = { "=": "is", "!=": "is not" };
const MEMBERSHIP = { "=": "includes", "!=": "does not include" };
const WORDS = { "~": "has the words", "!~": "lacks the words" };
const ORDER = { "<": "is below", "<=": "is at most", ">": "is above", ">=": "is at least" };
const RELATIVE = { same: "is the query's", different: "is not the query's" };

const change = (values) => go(changed({ ...values, offset: place().has("offset") ? 0 : null }));
const isRelative = () => $("filter-test").value in RELATIVE;

const showText = onTyped($("find-text"), (q) => go(link({ q: q || null }), { replace: place().has("q") }));

// A whole id opens its results at once.
async function find() {
  const q = $("find-text").value;
  const { items } = await request("items", { q, limit: 1 });
  go(link(items[0] === q.trim() ? { id: items[0] } : { q: q || null }));
}

// One that compares with the query is shown even where there is none, since it will apply to the next results.
function chip(name, value) {
  const isIdle = name in RELATIVE && !place().has("id");
  const text = name === "where" ? value : `${name} ${value}${isIdle ? " (for results)" : ""}`;
  const others = place()
    .getAll(name)
    .filter((other) => other !== value);
  const properties = {
    className: isIdle ? "idle" : "",
    ariaLabel: `Remove the filter ${text}`,
    onclick: () => change({ [name]: others }),
  };
  return element("li", {}, element("button", properties, text, element("span", { ariaHidden: true }, "✕")));
}

function checkbox(name) {
  const checked = place().getAll("column").includes(name);
  return element("label", {}, element("input", { type: "checkbox", value: name, id: `caption:${name}`, checked }), name);
}

// A column that the address names is offered even if it is gone, so that it can be turned off.
const columnsAnd = (parameter) => [...new Set([...status.columns.map(({ name }) => name), ...place().getAll(parameter)])];

function showColumns() {
  const groupings = columnsAnd("group_by").map((name) => [name, `One per ${name}`]);
  setOptions($("group"), [["", "No grouping"], ...groupings], place().get("group_by") ?? "");
  $("captions").replaceChildren(...columnsAnd("column").map(checkbox));
  const purpose = status.words ? "Find by name, metadata or what it shows" : "Find by name or metadata";
  Object.assign($("find-text"), { placeholder: purpose, ariaLabel: purpose });
}

// `hints` are what the server says about the filters or the words.
export function showTools(hints = []) {
  const now = place();
  showText(now.get("q") ?? now.get("text") ?? "");
  $("choose-file").hidden = !status.pictures;
  showColumns();
  const chips = ["where", "same", "different"].flatMap((name) => now.getAll(name).map((value) => chip(name, value)));
  $("chips").replaceChildren(...chips);
  setText($("hints"), hints.join(" "));
}

function testsFor(kind) {
  return {
    ...(kind.startsWith("list") ? MEMBERSHIP : EQUALITY),
    ...(kind.endsWith("text") ? WORDS : {}),
    ...(/(number|date)$/.test(kind) ? ORDER : {}),
    ...(place().has("id") ? RELATIVE : {}),
  };
}

function showForm() {
  const columns = status.columns.map(({ name }) => [name, name]);
  setOptions($("filter-column"), columns);
  setOptions($("filter-test"), Object.entries(testsFor(status.columns[$("filter-column").selectedIndex].kind)));
  $("filter-value").disabled = isRelative();
  suggestValues();
}

async function suggestValues() {
  const column = $("filter-column").value;
  const asked = request("values", { column, q: $("filter-value").value });
  const { values } = await asked.catch(() => ({ values: [] })); // one can still be typed
  if (column === $("filter-column").value) {
    $("filter-values").replaceChildren(...values.map((value) => new Option(value)));
  }
}

// It is tried first, so that a slip can be mended in the form.
async function addFilter() {
  const column = $("filter-column").value;
  const test = $("filter-test").value;
  const [name, value] = isRelative() ? [test, column] : ["where", column + test + $("filter-value").value];
  if (name === "where") await request("items", { where: value, limit: 1 });
  $("filter-value").value = "";
  closeMenu($("filter-menu"));
  change({ [name]: [...new Set([...place().getAll(name), value])] });
}

// The first search by words reads every id and loads the model, so the server starts while the words are being typed.
function warmUp() {
  request("items", { q: "~", limit: 1 }).catch(() => {});
  if (status.words) request("search", { text: "picture", k: 1 }).catch(() => {});
}

onSubmit($("find"), () => busy(find()).catch(complain));
onSubmit($("filter"), () => busy(addFilter()).catch(complain));
onTyped($("filter-value"), suggestValues);
on("status", (earlier) => {
  if (JSON.stringify(earlier.columns) !== JSON.stringify(status.columns)) showColumns();
});
$("find-text").addEventListener("focus", warmUp, { once: true });
$("filter-menu").querySelector("summary").onclick = showForm;
$("filter-column").onchange = showForm;
$("filter-test").onchange = showForm;
$("group").onchange = () => change({ group_by: $("group").value || null });
$("captions").onchange = () => {
  const column = [...$("captions").querySelectorAll(":checked")].map((input) => input.value);
  go(changed({ column }), { replace: true });
};

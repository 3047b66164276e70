// The bar above items and results: finding, filters, captions and groups. Each of them only changes the address.

import { changed, go, link, place } from "./address.js";
import { busy, request } from "./api.js";
import { $, element, onTyped, setOptions } from "./dom.js";
import { complain } from "./notices.js";
import { status } from "./status.js";

const EQUALITY = [
  ["=", "is"],
  ["!=", "is not"],
];
const ORDER = [
  ["<", "is below"],
  ["<=", "is at most"],
  [">", "is above"],
  [">=", "is at least"],
];
const RELATIVE = [
  ["same", "is the query's"],
  ["different", "is not the query's"],
];

const change = (values) => go(changed({ ...values, offset: place().has("offset") ? 0 : null }));
const isRelative = () => RELATIVE.some(([name]) => name === $("filter-test").value);

const showText = onTyped($("find-text"), (q) => go(link({ q: q || null }), { replace: place().has("q") }));

async function find() {
  const q = $("find-text").value;
  const { items } = await request("items", { q, limit: 1 });
  go(link(items[0] === q.trim() ? { id: items[0] } : { q: q || null }));
}

function chip(name, value) {
  const text = name === "where" ? value : `${name} ${value}`;
  const remove = element(
    "button",
    { ariaLabel: `Remove the filter ${text}` },
    text,
    element("span", { ariaHidden: true }, "✕"),
  );
  remove.onclick = () =>
    change({
      [name]: place()
        .getAll(name)
        .filter((other) => other !== value),
    });
  return element("li", {}, remove);
}

function checkbox({ name }) {
  const input = element("input", {
    type: "checkbox",
    value: name,
    id: `caption:${name}`,
    checked: place().getAll("column").includes(name),
  });
  return element("label", {}, input, name);
}

export function showTools() {
  const now = place();
  showText(now.get("q") ?? "");
  $("choose-file").hidden = !status.pictures;
  const names = new Set([...status.columns.map(({ name }) => name), ...now.getAll("group_by")]);
  setOptions(
    $("group"),
    [["", "No grouping"], ...[...names].map((name) => [name, `One per ${name}`])],
    now.get("group_by") ?? "",
  );
  $("captions").replaceChildren(...status.columns.map(checkbox));
  const kinds = now.has("id") ? ["where", "same", "different"] : ["where"];
  $("chips").replaceChildren(...kinds.flatMap((name) => now.getAll(name).map((value) => chip(name, value))));
}

function showForm() {
  setOptions(
    $("filter-column"),
    status.columns.map(({ name }) => [name, name]),
  );
  const ordered = ["number", "date"].includes(status.columns[$("filter-column").selectedIndex].kind);
  setOptions($("filter-test"), [...EQUALITY, ...(ordered ? ORDER : []), ...(place().has("id") ? RELATIVE : [])]);
  $("filter-value").disabled = isRelative();
  suggestValues();
}

async function suggestValues() {
  const [column, q] = [$("filter-column").value, $("filter-value").value];
  const { values } = await request("values", { column, q }).catch(() => ({ values: [] })); // one can still be typed
  if (column === $("filter-column").value) {
    $("filter-values").replaceChildren(...values.map((value) => new Option(value)));
  }
}

// It is tried first, so that a slip can be mended in the form.
async function addFilter() {
  const [column, test] = [$("filter-column").value, $("filter-test").value];
  const [name, value] = isRelative() ? [test, column] : ["where", column + test + $("filter-value").value];
  if (name === "where") await request("items", { where: value, limit: 1 });
  $("filter-value").value = "";
  closeMenu($("filter-menu"));
  change({ [name]: [...new Set([...place().getAll(name), value])] });
}

function closeMenu(menu) {
  if (menu.contains(document.activeElement)) menu.querySelector("summary").focus();
  menu.open = false;
}

for (const [form, action] of [
  [$("find"), find],
  [$("filter"), addFilter],
]) {
  form.onsubmit = (event) => {
    event.preventDefault();
    busy(action()).catch(complain);
  };
}
// The first search by words reads every id, so the server starts on that while the words are being typed.
$("find-text").addEventListener("focus", () => request("items", { q: "?", limit: 1 }).catch(() => {}), { once: true });
onTyped($("filter-value"), suggestValues);
$("filter-menu").querySelector("summary").onclick = $("filter-column").onchange = $("filter-test").onchange = showForm;
$("group").onchange = () => change({ group_by: $("group").value || null });
$("captions").onchange = () => {
  const column = [...$("captions").querySelectorAll(":checked")].map((input) => input.value);
  go(changed({ column }), { replace: true });
};
for (const menu of document.querySelectorAll(".menu")) {
  menu.addEventListener("keydown", (event) => event.key === "Escape" && closeMenu(menu));
  for (const name of ["pointerdown", "focusin"]) {
    addEventListener(name, (event) => menu.contains(event.target) || (menu.open = false));
  }
}

// An item's tile, and moving among the tiles. Each `.cards` element is one stop for the Tab key.

import { changed, go, link } from "./address.js";
import { $, element, on, shown } from "./dom.js";
import { bindVerdict } from "./marks.js";
import { picture } from "./pictures.js";
import { status } from "./status.js";

const TAIL = 9;

// Where there is no room, the folder gives way first, and then the middle of the file's name.
function name(id) {
  const cut = id.slice(0, -1).lastIndexOf("/") + 1;
  const file = [...id.slice(cut)];
  const parts = { folder: id.slice(0, cut), head: file.slice(0, -TAIL).join(""), tail: file.slice(-TAIL).join("") };
  const spans = Object.entries(parts).map(([className, text]) => element("span", { className }, text));
  return element("p", { className: "name", title: id, ariaHidden: true }, ...spans);
}

function fact([column, value]) {
  return element(
    "p",
    { title: `${column}: ${shown(value)}` },
    element("span", { className: "unseen" }, `${column}: `),
    shown(value),
  );
}

// With `query` it can be judged, and with `clearable` also taken back. Its large view compares it with `beside`.
export function card(id, { facts = {}, query = null, beside = query, clearable = false } = {}) {
  const node = $("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => node.querySelector(selector);
  Object.assign(node.dataset, { id }, beside === null ? {} : { beside });
  part(".picture").href = link({ id });
  part(".picture").ariaLabel = id;
  part(".picture").append(picture(id));
  part(".caption").append(status.pictures ? name(id) : "", ...Object.entries(facts).map(fact));
  const labels = { ".zoom": "Large view", ".yes": "Similar", ".no": "Not similar", ".clear": "Take back" };
  for (const [selector, label] of Object.entries(labels)) part(selector).ariaLabel = `${label}: ${id}`;
  part(".zoom").onclick = () => enlarge(node);
  if (!clearable) part(".clear").remove();
  if (query === null) part(".verdict").remove();
  else bindVerdict(part(".verdict"), query, id);
  setTabStop(node, false);
  return node;
}

// A query's tile, and beside it others.
export function row(query, facts, ...others) {
  const first = card(query, { facts });
  first.classList.add("asked");
  return element("div", { className: "row", role: "group", ariaLabel: `Compared with ${query}` }, first, ...others);
}

export const grid = (cards) => element("div", { className: "grid" }, ...cards);
export const largeOf = (node) => ({ large: node.dataset.id, beside: node.dataset.beside });
export const enlarge = (node) => go(changed(largeOf(node)), { layer: true });
export const cardsIn = (node) => [...node.querySelectorAll(".card")].filter((own) => !own.closest("[hidden]"));
export const allCards = () => cardsIn(document.querySelector("main"));
export const focusCard = (node, options) => node?.querySelector(".picture").focus(options);

// What finds a tile again after the page has been drawn anew.
export const keyOf = (node) => JSON.stringify([node.closest(".cards").id, node.dataset.beside, node.dataset.id]);

function setTabStop(node, isStop) {
  node.classList.toggle("stop", isStop);
  for (const control of node.querySelectorAll("a, button")) control.tabIndex = isStop ? 0 : -1;
}

on("shown", () => {
  for (const group of document.querySelectorAll(".cards:has(.card):not(:has(.stop))")) {
    setTabStop(group.querySelector(".card"), true);
  }
});

addEventListener("focusin", ({ target }) => {
  const node = target.closest?.(".card");
  if (!node) return;
  for (const other of node.closest(".cards").querySelectorAll(".stop")) if (other !== node) setTabStop(other, false);
  setTabStop(node, true);
});

// An item's tile, and moving among the tiles. Each `.cards` element is one stop for the Tab key.

import { changed, go, link } from "./address.js";
import { captionLines } from "./captions.js";
import { bindChoice } from "./choices.js";
import { $, element, on } from "./dom.js";
import { askLabel, showTag } from "./labels.js";
import { markOn } from "./marks.js";
import { picture } from "./pictures.js";
import { status } from "./status.js";

const TAIL = 9;

// Where there is no room, the folder gives way first, and then the middle of the file's name.
function nameLine(id) {
  const cut = id.slice(0, -1).lastIndexOf("/") + 1;
  const file = [...id.slice(cut)];
  const parts = { folder: id.slice(0, cut), head: file.slice(0, -TAIL).join(""), tail: file.slice(-TAIL).join("") };
  const spans = Object.entries(parts).map(([className, text]) => element("span", { className }, text));
  return element("p", { className: "name", title: id, ariaHidden: true }, ...spans);
}

// Makes a tile. With `query` its buttons mark the pair, unless another `choice` is given (see choices.js).
// Its large view compares it with `beside`. `notes` are lines of text under the picture.
export function card(id, { query = null, beside = query, choice = query && markOn(query, id), notes = [] } = {}) {
  const tile = $("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => tile.querySelector(selector);
  tile.dataset.id = id;
  if (beside !== null) tile.dataset.beside = beside;
  Object.assign(part(".picture"), { href: link({ id }), ariaLabel: id }).append(picture(id));
  const noteLines = notes.map((note) => element("p", { className: "note" }, note));
  part(".caption").append(status.pictures ? nameLine(id) : "", ...captionLines(id), ...noteLines);
  Object.assign(part(".zoom"), { ariaLabel: `Large view: ${id}`, onclick: () => enlarge(tile) });
  part(".tag").onclick = () => askLabel(id);
  showTag(tile);
  if (choice) bindChoice(part(".verdict"), choice, id);
  else part(".verdict").remove();
  setTabStop(tile, false);
  return tile;
}

// Makes a row of a query's tile and, beside it, something else.
export function row(query, beside) {
  const first = card(query);
  first.classList.add("asked");
  return element("div", { className: "row", role: "group", ariaLabel: `Compared with ${query}` }, first, beside);
}

export const grid = (tiles) => element("div", { className: "grid" }, ...tiles);
export const largeOf = (tile) => ({ large: tile.dataset.id, beside: tile.dataset.beside });
export const enlarge = (tile) => go(changed(largeOf(tile)), { layer: true });
export const cardsIn = (node) => [...node.querySelectorAll(".card")].filter((tile) => !tile.closest("[hidden]"));
export const allCards = () => cardsIn(document.querySelector("main"));
export const focusCard = (tile, options) => tile?.querySelector(".picture").focus(options);

// Gives what finds a tile again after the page has been drawn anew.
export const keyOf = (tile) => JSON.stringify([tile.closest(".cards").id, tile.dataset.beside, tile.dataset.id]);

function setTabStop(tile, isStop) {
  tile.classList.toggle("stop", isStop);
  for (const control of tile.querySelectorAll("a, button")) control.tabIndex = isStop ? 0 : -1;
}

on("shown", () => {
  for (const list of document.querySelectorAll(".cards:has(.card):not(:has(.stop))")) {
    setTabStop(list.querySelector(".card"), true);
  }
});

addEventListener("focusin", ({ target }) => {
  // In a group that is being named, Tab goes from the form to that group's own tiles.
  const tile = target.closest?.(".card") ?? target.closest?.(".group")?.querySelector(".card");
  if (!tile) return;
  for (const other of tile.closest(".cards").querySelectorAll(".stop")) if (other !== tile) setTabStop(other, false);
  setTabStop(tile, true);
});

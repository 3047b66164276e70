// The keyboard.

import { allCards, enlarge, focusCard } from "./cards.js";
import { decide } from "./choices.js";
import { $ } from "./dom.js";
import { askLabel } from "./labels.js";
import { step } from "./large.js";
import { undo } from "./marks.js";

const VALUES = { y: true, n: false, delete: null, backspace: null };

// Finds the nearest tile of the next line up (-1) or down (1), on the same side of the page.
function across(tile, direction) {
  const from = tile.getBoundingClientRect();
  const distance = (other) => {
    const to = other.getBoundingClientRect();
    const down = direction * (to.top - from.top);
    if (down <= from.height / 2) return Infinity;
    return 100 * Math.round(down / from.height) + Math.abs(to.left - from.left) / from.width;
  };
  const others = [...tile.closest(".cards").querySelectorAll(".card")].filter((other) => distance(other) < Infinity);
  return others.sort((a, b) => distance(a) - distance(b))[0];
}

// After a ✓ or a ✕, it calls `moveOn`.
async function choose(buttons, key, moveOn) {
  if (buttons && (await decide(buttons, VALUES[key])) && VALUES[key] !== null) moveOn();
}

// Goes to the next tile that has buttons. After the last of a group or a list, it goes to what ends that.
function focusNextChoice(tile) {
  const list = tile.closest(".group, .cards");
  const tiles = [...list.querySelectorAll(".card:has(.verdict)")];
  const next = tiles[tiles.indexOf(tile) + 1];
  if (next) focusCard(next);
  else (list.querySelector("input") ?? tile.closest("main > section").querySelector(".below button"))?.focus();
}

// Each of these two says whether it has taken the key.
function inLargeView(key) {
  if (key === "arrowright") step(1);
  else if (key === "arrowleft") step(-1);
  else if (key === "l") $("large-close").click();
  else if (key === "k") $("large-label").click();
  else if (key in VALUES) choose($("large").querySelector(".verdict:not([hidden])"), key, () => step(1));
  else return false;
  return true;
}

function amongCards(key, tile) {
  const tiles = allCards();
  const at = tiles.indexOf(tile);
  if (key === "arrowright") focusCard(tiles[at + 1]);
  else if (key === "arrowleft") focusCard(tiles[Math.max(at - 1, 0)]);
  else if (key === "r") $("sort").click();
  else if (key === "/" && !$("tools").hidden) $("find-text").select();
  else if (!tile) return false;
  else if (key === "arrowdown") focusCard(across(tile, 1));
  else if (key === "arrowup") focusCard(across(tile, -1));
  else if (key === "l") enlarge(tile);
  else if (key === "k") askLabel(tile.dataset.id);
  else if (key in VALUES) choose(tile.querySelector(".verdict"), key, () => focusNextChoice(tile));
  else return false;
  return true;
}

function handle(event) {
  const key = event.key?.toLowerCase() ?? "";
  const isChord = event.ctrlKey || event.metaKey;
  if (event.target.matches("input:not([type=checkbox]), select") || event.altKey || $("labelling").open) return false;
  if (event.repeat && !key.startsWith("arrow")) return false; // a key that is held down must not mark a whole list
  if (key === (isChord ? "z" : "u")) {
    undo();
    return true;
  }
  if (isChord) return false;
  return $("large").open ? inLargeView(key) : amongCards(key, event.target.closest(".card"));
}

addEventListener("keydown", (event) => {
  if (handle(event)) event.preventDefault();
});

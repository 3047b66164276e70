// The keyboard.

import { allCards, enlarge, focusCard } from "./cards.js";
import { $ } from "./dom.js";
import { step } from "./large.js";
import { judge, undo } from "./marks.js";

const VERDICTS = { y: true, n: false, delete: null, backspace: null };

// The nearest tile of the next line up (-1) or down (1), on the same side of the page.
function across(node, direction) {
  const from = node.getBoundingClientRect();
  const distance = (other) => {
    const to = other.getBoundingClientRect();
    const down = direction * (to.top - from.top);
    return down > from.height / 2
      ? 100 * Math.round(down / from.height) + Math.abs(to.left - from.left) / from.width
      : Infinity;
  };
  const others = [...node.closest(".cards").querySelectorAll(".card")].filter((other) => distance(other) < Infinity);
  return others.sort((a, b) => distance(a) - distance(b))[0];
}

function mark(verdict, key) {
  if (verdict) judge(verdict.dataset.a, verdict.dataset.b, VERDICTS[key]);
  return verdict && VERDICTS[key] !== null; // whether to move on
}

// Each of these two says whether the key was its own.
function inLargeView(key) {
  if (key === "arrowright" || key === "arrowleft") step(key === "arrowright" ? 1 : -1);
  else if (key === "l") $("large-close").click();
  else if (!(key in VERDICTS)) return false;
  else if (mark($("large").querySelector(".verdict:not([hidden])"), key)) step(1);
  return true;
}

function amongCards(key, node) {
  const cards = allCards();
  const at = cards.indexOf(node);
  if (key === "arrowright") focusCard(cards[at + 1]);
  else if (key === "arrowleft") focusCard(cards[Math.max(at - 1, 0)]);
  else if (key === "r") $("sort").click();
  else if (key === "/" && !$("tools").hidden) $("find-text").select();
  else if (!node) return false;
  else if (key === "arrowdown" || key === "arrowup") focusCard(across(node, key === "arrowdown" ? 1 : -1));
  else if (key === "l") enlarge(node);
  else if (!(key in VERDICTS)) return false;
  else if (mark(node.querySelector(".verdict"), key)) {
    const next = cards
      .slice(at + 1)
      .find((other) => other.querySelector(".verdict") && other.closest(".cards") === node.closest(".cards"));
    if (next) focusCard(next);
    else node.closest("main > section").querySelector(".below button")?.focus();
  }
  return true;
}

addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase();
  if (event.target.matches("input:not([type=checkbox]), select") || event.altKey) return;
  if (event.repeat && !key.startsWith("arrow")) return; // a key that is held down must not mark a whole list
  const isChord = event.ctrlKey || event.metaKey;
  if (key === (isChord ? "z" : "u")) undo();
  else if (isChord || !($("large").open ? inLargeView(key) : amongCards(key, event.target.closest(".card")))) return;
  event.preventDefault();
});

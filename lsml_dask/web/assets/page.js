// Shows the section that the address names, and comes back to a place as it was left.
//
// A section is `async (place, memory) => draw`. It fetches what it needs, and `draw()` then shows that all at once and
// returns an object with these fields, of which only the title is needed:
//
//   title      for the browser's tab
//   hints      sentences to show under the filters
//   start      what to focus
//   memory()   gives what to hand back to the section when the user returns to this place
//   renew()    is called for a new generation, instead of drawing it all again
//   leave()    is called before the next section is drawn

import { changed, entry, hasFilters, place, recall, remember, unfiltered } from "./address.js";
import { busy, scope } from "./api.js";
import { browse } from "./browse.js";
import { allCards, focusCard, keyOf } from "./cards.js";
import { changes } from "./changes.js";
import { check } from "./check.js";
import { $, emit, on } from "./dom.js";
import { showTabs } from "./header.js";
import { judgements } from "./judgements.js";
import "./keys.js";
import { kinds } from "./kinds.js";
import { isLargeShown, showLarge } from "./large.js";
import { clear } from "./notices.js";
import { flush, isStuck } from "./outbox.js";
import { search } from "./search.js";
import { refresh, status, watch } from "./status.js";
import { sync } from "./stored.js";
import { teach } from "./teach.js";
import { showTools } from "./tools.js";

const SECTIONS = { teach, kinds, judgements, changes, check, search, browse };
const WITH_TOOLS = ["browse", "search"];

let shown = null; // what `draw` gave, with its section and its place in the history
let turn = 0; // an answer that comes after a later question is dropped
let enteredView; // as the address names it, once its status and its marks have been read

function sectionOf(now) {
  if (["id", "upload", "text"].some((name) => now.has(name))) return "search";
  return Object.keys(SECTIONS).find((name) => name !== "search" && now.has(name)) ?? "browse";
}

const beneathLayers = () => changed({ large: null, beside: null });

// A section's memory holds good for as long as this stays the same.
const subject = () => changed({ large: null, beside: null, k: null, before: null });

function rememberShown() {
  if (!shown || shown.section === "failure") return;
  const { entry, subject, lastTile } = shown;
  const id = document.activeElement.closest("main") && document.activeElement.id;
  const tile = !id && lastTile?.isConnected && keyOf(lastTile);
  remember(entry, { subject, scroll: scrollY, id, tile, ofSection: shown.memory?.() });
}

function failure(error, section) {
  return () => {
    $("failure").textContent = error.message;
    $("unfilter").hidden = !(error.status === 400 && WITH_TOOLS.includes(section) && hasFilters());
    $("unfilter").href = unfiltered();
    return { title: "Not shown", section: "failure" };
  };
}

async function enter(view) {
  enteredView = undefined;
  scope.view = view;
  await refresh();
  await sync();
  enteredView = view;
}

async function prepare(section, memory) {
  if (place().get("view") !== enteredView) await enter(place().get("view"));
  if (!isStuck) await flush(); // so that the answer knows of every mark
  return SECTIONS[section](place(), memory);
}

async function render() {
  rememberShown();
  const myTurn = ++turn;
  const name = entry();
  const section = sectionOf(place());
  const isFirst = !shown;
  const memory = recall(name)?.subject === subject() ? recall(name).ofSection : undefined;
  const draw = await busy(prepare(section, memory)).catch((error) => failure(error, section));
  if (myTurn !== turn) return;
  rememberShown(); // again, since the user may have moved meanwhile
  shown?.leave?.();
  clear("failure");
  for (const node of document.querySelectorAll(".cards, #query-picture, #query-facts")) node.replaceChildren();
  $("pager").hidden = true;
  shown = { section, ...draw(), entry: name, address: beneathLayers(), subject: subject() };
  showSurroundings(section);
  emit("shown");
  if (shown.section !== "failure") showLarge();
  scrollTo(0, recall(name)?.scroll ?? 0);
  if (!$("large").open) restoreFocus(recall(name), isFirst);
}

// `section` is the one that was asked for, even if it has failed.
function showSurroundings(section) {
  for (const node of document.querySelectorAll("main > section")) node.hidden = node.id !== `${shown.section}-view`;
  document.title = `${shown.title} · lsml`;
  document.body.classList.toggle("no-pictures", !status.pictures);
  showTabs(section);
  $("tools").hidden = !status.store || !WITH_TOOLS.includes(section);
  if (!$("tools").hidden) showTools(shown.hints);
}

function restoreFocus(left, isFirst) {
  const quietly = { preventScroll: true };
  const tile = left?.tile && allCards().find((node) => keyOf(node) === left.tile);
  if (tile) return focusCard(tile, quietly);
  if (left?.id && $(left.id)?.checkVisibility()) return $(left.id).focus(quietly);
  if (shown.start) return shown.start.focus(quietly);
  const isInUse = document.activeElement.closest("#tools, .toolbar") && document.activeElement.checkVisibility();
  if (!isFirst && !isInUse) $(`${shown.section}-view`).querySelector("h1").focus(quietly);
}

function renew() {
  if (shown) (shown.renew ?? render)();
}

on("address", () => {
  const isSamePlace =
    shown && shown.section !== "failure" && shown.entry === entry() && shown.address === beneathLayers();
  if (!isSamePlace || !(place().has("large") || isLargeShown())) return render();
  turn++;
  showLarge();
});
on("generation", renew);
on("back", renew);
addEventListener("focusin", ({ target }) => {
  if (shown) shown.lastTile = target.closest?.(".card") ?? shown.lastTile;
});
addEventListener("pagehide", rememberShown);
$("retry").onclick = render;

render().then(watch);

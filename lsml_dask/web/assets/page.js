// Shows the section that the address names, and comes back to a place as it was left.
//
// A section is `async (place, kept) => draw`. It fetches what it needs, and `draw()` then shows that all at once and
// gives {title, start, keep, renew, leave}: what to focus, what to hand back as `kept`, and what to do for a new
// generation and on leaving. All but the title are optional.

import { changed, entry, place, recall, remember } from "./address.js";
import { busy } from "./api.js";
import { browse } from "./browse.js";
import { allCards, focusCard, keyOf } from "./cards.js";
import { changes } from "./changes.js";
import { $, emit, on } from "./dom.js";
import { showTabs } from "./header.js";
import { judgements } from "./judgements.js";
import "./keys.js";
import { isLargeShown, showLarge } from "./large.js";
import { clear } from "./notices.js";
import { flush, isStuck } from "./outbox.js";
import { search } from "./search.js";
import { refresh, status, watch } from "./status.js";
import { sync } from "./stored.js";
import { teach } from "./teach.js";
import { showTools } from "./tools.js";

const SECTIONS = { teach, judgements, changes, search, browse };
const view = place().get("view");

let shown = null; // what `draw` gave, with its section and its place in the history
let turn = 0; // an answer that comes after a later question is dropped

function sectionOf(now) {
  if (now.has("id") || now.has("upload")) return "search";
  return ["teach", "judgements", "changes"].find((name) => now.has(name)) ?? "browse";
}

const beneathLayers = () => changed({ large: null, beside: null });

// What a section has kept holds good for as long as this stays the same.
const subject = () => changed({ large: null, beside: null, k: null, before: null });

function rememberShown() {
  if (!shown || shown.section === "failure") return;
  const { entry, subject, lastTile } = shown;
  const id = document.activeElement.closest("main") && document.activeElement.id;
  const tile = !id && lastTile?.isConnected && keyOf(lastTile);
  remember(entry, { subject, scroll: scrollY, id, tile, kept: shown.keep?.() });
}

function failure(error) {
  return () => {
    $("failure").textContent = error.message;
    return { title: "Not shown", section: "failure" };
  };
}

async function prepare(section, kept) {
  if (!status.store) await refresh().then(sync);
  if (!isStuck) await flush(); // so that the answer knows of every mark
  return SECTIONS[section](place(), kept);
}

async function render() {
  rememberShown();
  const [own, name, section, isFirst] = [++turn, entry(), sectionOf(place()), !shown];
  const kept = recall(name)?.subject === subject() ? recall(name).kept : undefined;
  const draw = await busy(prepare(section, kept)).catch(failure);
  if (own !== turn) return;
  rememberShown(); // again, since the user may have moved meanwhile
  shown?.leave?.();
  clear("failure");
  for (const node of document.querySelectorAll(".cards, #query-picture")) node.replaceChildren();
  $("pager").hidden = true;
  shown = { section, ...draw(), entry: name, address: beneathLayers(), subject: subject() };
  for (const node of document.querySelectorAll("main > section")) node.hidden = node.id !== `${shown.section}-view`;
  document.title = `${shown.title} · lsml`;
  document.body.classList.toggle("no-pictures", !status.pictures);
  showTabs(section === "search" ? "browse" : section);
  $("tools").hidden = !status.store || !["browse", "search"].includes(section);
  if (!$("tools").hidden) showTools();
  emit("shown");
  if (shown.section !== "failure") showLarge();
  scrollTo(0, recall(name)?.scroll ?? 0);
  if (!$("large").open) restoreFocus(recall(name), isFirst);
}

function restoreFocus(memory, isFirst) {
  const quietly = { preventScroll: true };
  const tile = memory?.tile && allCards().find((node) => keyOf(node) === memory.tile);
  if (tile) return focusCard(tile, quietly);
  if (memory?.id && $(memory.id)?.checkVisibility()) return $(memory.id).focus(quietly);
  if (shown.start) return shown.start.focus(quietly);
  const isInUse = document.activeElement.closest("#tools, .toolbar") && document.activeElement.checkVisibility();
  if (!isFirst && !isInUse) $(`${shown.section}-view`).querySelector("h1").focus(quietly);
}

on("address", () => {
  if (place().get("view") !== view) return location.reload(); // every module knows one view only
  const isSamePlace =
    shown && shown.section !== "failure" && shown.entry === entry() && shown.address === beneathLayers();
  if (!isSamePlace || !(place().has("large") || isLargeShown())) return render();
  turn++;
  showLarge();
});
on("generation", () => (shown?.renew ?? render)());
on("back", () => shown && (shown.renew ?? render)());
addEventListener("focusin", ({ target }) => {
  if (shown) shown.lastTile = target.closest?.(".card") ?? shown.lastTile;
});
addEventListener("pagehide", rememberShown);
$("retry").onclick = render;

render().then(watch);

// The large view: one item, beside the query if there is one, with all their columns.
// In the address, `large` is the item's id. It is empty for an upload by itself.

import { changed, go, link, place } from "./address.js";
import { busy } from "./api.js";
import { fetchCaptions } from "./captions.js";
import { allCards, cardsIn, focusCard, largeOf } from "./cards.js";
import { bindChoice, choiceOf } from "./choices.js";
import { $, element, on } from "./dom.js";
import { askLabel } from "./labels.js";
import { labelOf, markOn } from "./marks.js";
import { complain } from "./notices.js";
import { picture, preview } from "./pictures.js";
import { status } from "./status.js";
import { uploadOf } from "./uploads.js";

const SIDE = 1024;

let tiles = []; // as they were when it opened, so that a result which leaves keeps its turn
let at = -1;
let turn = 0; // columns that come after a later item was asked for are dropped

function figure(role, name, content) {
  const caption = element("figcaption", {}, element("strong", {}, role), ` ${name}`);
  return element("figure", {}, element("div", { className: "picture" }, content), caption);
}

function figures(id, beside) {
  const upload = uploadOf(place());
  const shown = [];
  if (upload) shown.push(figure("Upload", upload.name, preview(upload, SIDE)));
  else if (beside) shown.push(figure("Query", beside, picture(beside, SIDE)));
  if (id) shown.push(figure(shown.length ? "Result" : "", id, picture(id, SIDE)));
  return shown;
}

async function showFacts() {
  const myTurn = ++turn;
  const ids = [place().get("beside"), place().get("large")].filter(Boolean);
  if (!ids.length) return;
  const columns = status.columns.map(({ name }) => name);
  const { textOf } = await busy(fetchCaptions(ids, columns));
  if (myTurn !== turn) return;
  const lines = columns.map((column) => {
    const texts = ids.map((id) => textOf(id, column));
    const cells = [element("th", { scope: "row" }, column), ...texts.map((text) => element("td", {}, text))];
    return element("tr", { className: new Set(texts).size > 1 ? "differs" : "" }, ...cells);
  });
  const heads = ["Column", ...ids].map((text) => element("th", { scope: "col" }, text));
  $("large-facts").replaceChildren(element("tr", { className: "unseen" }, ...heads), ...lines);
}

function showChoice(id, beside) {
  const choice = tiles[at] ? choiceOf(tiles[at].querySelector(".verdict")) : beside && markOn(beside, id);
  $("large-verdict").hidden = !choice?.names.yes && !choice?.names.no;
  if (!choice) return;
  bindChoice($("large-verdict"), choice, id);
  $("large-verdict").querySelector(".yes").textContent = `✓ ${choice.names.yes}`;
  $("large-verdict").querySelector(".no").textContent = `✕ ${choice.names.no}`;
}

function showLabel() {
  const label = labelOf(place().get("large"));
  $("large-label").textContent = label === null ? "Label…" : `Label: ${label}`;
}

// Escape closes the dialog a moment before the address follows.
export const isLargeShown = () => $("large").contains($("notices"));

function open(isWanted) {
  const opener = [document.activeElement.closest(".card"), ...allCards()].find((tile) => tile && isWanted(tile));
  const isSibling = (tile) => tile === opener || !tile.matches(".asked");
  tiles = opener ? cardsIn(opener.closest(".cards")).filter(isSibling) : [];
  $("large").append($("notices")); // all else is out of reach while it is open
  $("large").showModal();
}

// Opens, turns or closes it, as the address says.
export function showLarge() {
  const id = place().get("large");
  const beside = place().get("beside");
  if (id === null) return close();
  const isWanted = (tile) => tile.dataset.id === id && (tile.dataset.beside ?? null) === beside;
  if (!$("large").open) open(isWanted);
  if (!tiles[at] || !isWanted(tiles[at])) at = tiles.findIndex(isWanted);
  $("large-title").textContent = at < 0 ? "Large view" : `${at + 1} of ${tiles.length}`;
  $("large-pictures").replaceChildren(...figures(id, beside));
  $("large-previous").ariaDisabled = at <= 0;
  $("large-next").ariaDisabled = at + 1 >= tiles.length;
  $("large-search").href = link({ id });
  $("large-search").hidden = !id || id === place().get("id");
  $("large-label").hidden = !id;
  showChoice(id, beside);
  showLabel();
  $("large-facts").replaceChildren();
  showFacts().catch(complain);
}

function close() {
  if (!isLargeShown()) return;
  $("large").close();
  $("large-pictures").replaceChildren();
  $("dock").prepend($("notices"));
  focusCard([...tiles.slice(Math.max(at, 0)), ...tiles.toReversed()].find((tile) => tile.isConnected));
  at = -1;
}

export function step(direction) {
  if (!tiles[at + direction]) return;
  at += direction;
  go(changed(largeOf(tiles[at])), { replace: true });
}

for (const name of ["outbox", "stored"]) on(name, () => $("large").open && showLabel());
on("generation", () => $("large").open && showFacts().catch(complain));
$("large-label").onclick = () => place().get("large") && askLabel(place().get("large"));
$("large-previous").onclick = () => step(-1);
$("large-next").onclick = () => step(1);
$("large-close").onclick = () => $("large").close();
$("large").onclose = () => {
  if (!place().has("large") || $("large").open) return;
  if (history.state?.layer) history.back();
  else go(changed({ large: null, beside: null }), { replace: true });
};

// The large view: one item, beside the query if there is one, with all their columns.

import { changed, go, link, place } from "./address.js";
import { busy, request } from "./api.js";
import { allCards, cardsIn, focusCard, largeOf } from "./cards.js";
import { $, element, shown } from "./dom.js";
import { bindVerdict } from "./marks.js";
import { complain } from "./notices.js";
import { picture, preview } from "./pictures.js";
import { uploadOf } from "./uploads.js";

const SIDE = 1024;
let tiles = []; // as they were when it opened, so that a result which leaves keeps its turn
let at = -1;
let turn = 0;

function figure(role, name, content) {
  const caption = element("figcaption", {}, element("strong", {}, role), ` ${name}`);
  return element("figure", {}, element("div", { className: "picture" }, content), caption);
}

async function showFacts(ids) {
  const own = ++turn;
  const items = await busy(Promise.all(ids.map((id) => request("item", { id }))));
  if (own !== turn) return;
  const line = (column) => {
    const values = items.map(({ metadata }) => shown(metadata[column]));
    const cells = values.map((value) => element("td", {}, value));
    return element(
      "tr",
      { className: new Set(values).size > 1 ? "differs" : "" },
      element("th", { scope: "row" }, column),
      ...cells,
    );
  };
  const head = element(
    "tr",
    { className: "unseen" },
    ...["Column", ...ids].map((text) => element("th", { scope: "col" }, text)),
  );
  $("large-facts").replaceChildren(head, ...Object.keys(items[0].metadata).map(line));
}

// Escape closes the dialog a moment before the address follows.
export const isLargeShown = () => $("large").contains($("notices"));

// Opens, turns or closes it, as the address says.
export function showLarge() {
  const [id, beside, upload] = [place().get("large"), place().get("beside"), uploadOf(place())];
  if (id === null) return close();
  const isIt = (node) => node.dataset.id === id && (node.dataset.beside ?? null) === beside;
  if (!$("large").open) {
    const opener = [document.activeElement.closest(".card"), ...allCards()].find((node) => node && isIt(node));
    tiles = opener
      ? cardsIn(opener.closest(".cards")).filter((node) => node === opener || !node.matches(".asked"))
      : [];
    $("large").append($("notices")); // all else is out of reach while it is open
    $("large").showModal();
  }
  if (!tiles[at] || !isIt(tiles[at])) at = tiles.findIndex(isIt);
  const query = upload
    ? figure("Upload", upload.name, preview(upload, SIDE))
    : beside && figure("Query", beside, picture(beside, SIDE));
  $("large-title").textContent = at < 0 ? "Large view" : `${at + 1} of ${tiles.length}`;
  $("large-pictures").replaceChildren(query ?? "", figure(query ? "Result" : "", id, picture(id, SIDE)));
  $("large-search").href = link({ id });
  $("large-previous").ariaDisabled = at <= 0;
  $("large-next").ariaDisabled = at + 1 >= tiles.length;
  $("large-verdict").hidden = beside === null;
  if (beside !== null) bindVerdict($("large-verdict"), beside, id);
  $("large-facts").replaceChildren();
  showFacts(beside === null ? [id] : [beside, id]).catch((error) => error.status === 404 || complain(error));
}

function close() {
  if (!isLargeShown()) return;
  $("large").close();
  $("large-pictures").replaceChildren();
  document.querySelector("main").after($("notices"));
  focusCard([...tiles.slice(Math.max(at, 0)), ...tiles.toReversed()].find((node) => node.isConnected));
  at = -1;
}

export function step(direction) {
  if (!tiles[at + direction]) return;
  at += direction;
  go(changed(largeOf(tiles[at])), { replace: true });
}

$("large-previous").onclick = () => step(-1);
$("large-next").onclick = () => step(1);
$("large-close").onclick = () => $("large").close();
$("large").onclose = () => {
  if (!place().has("large") || $("large").open) return;
  if (history.state?.layer) history.back();
  else go(changed({ large: null, beside: null }), { replace: true });
};

// The results of an item or an upload. They are ranked anew whenever the query's marks or the generation change.

import { changed, filters, go, link, place } from "./address.js";
import { busy, request } from "./api.js";
import { card, focusCard } from "./cards.js";
import { $, element, on, shown } from "./dom.js";
import { verdictOf } from "./marks.js";
import { complain } from "./notices.js";
import { picture, preview } from "./pictures.js";
import { Results } from "./results.js";
import { status } from "./status.js";
import { uploadOf } from "./uploads.js";

const STEP = 20;
const MOST = 200;
const SETTLE_SECONDS = 1;

let current = null;
let device = matchMedia("(hover: none)").matches ? "touch" : "mouse"; // that was used last

// Only a mouse can show that it is about to click nothing.
const isAttending = () => device !== "mouse" || $("sides").matches(":hover") || $("large").open;

class Search {
  #turn = 0;

  constructor(place, known) {
    const [k, group] = [Math.min(Number.parseInt(place.get("k")) || STEP, MOST), place.get("group_by")];
    Object.assign(this, { k, group, upload: uploadOf(place), columns: place.getAll("column"), facts: new Map(known) });
    const about = this.upload ? { same: null, different: null } : { id: place.get("id"), refine: true };
    this.asked = { ...filters(), ...about, k, column: [...new Set([...this.columns, ...place.getAll("group_by")])] };
  }

  // Whether no later answer has been asked for meanwhile.
  async ask() {
    const turn = ++this.#turn;
    const found = await request("search", this.asked, { body: this.upload });
    if (turn !== this.#turn) return false;
    for (const { id, metadata } of [...found.before, ...found.after]) this.facts.set(id, metadata);
    const [before, after] = [found.before, found.after].map((results) => results.map(({ id }) => id));
    Object.assign(this, { query: found.query, before, after, learned: status.learned });
    return true;
  }

  // `order` is how the results were left, if they have been shown before.
  draw(order) {
    const facts = (id) => Object.fromEntries(this.columns.map((column) => [column, this.facts.get(id)[column]]));
    const make = (id) => card(id, { query: this.query, facts: facts(id) });
    const isOut = (id) => this.query !== null && verdictOf(this.query, id) === false;
    this.results = new Results($("after"), make, isOut, (id) => this.facts.get(id)[this.group] ?? null);
    this.plain = new Results($("before"), make);
    this.sort(order && [...new Set([...order.filter((id) => !isOut(id)), ...this.after])].slice(0, this.k));
  }

  sort(order = this.after) {
    const isCompared = this.learned && place().get("before") !== "0";
    this.results.sort(order);
    this.plain.sort(isCompared ? this.before : []);
    this.wasLearned = this.learned;
    $("before-side").hidden = !isCompared;
    $("compare").checked = isCompared;
    $("compare-label").hidden = !this.learned;
    $("after-title").textContent = this.learned ? "After learning" : "Results";
    $("search-empty").hidden = order.length > 0;
    $("search-empty").textContent = this.asked.where.length
      ? "No other item passes these filters."
      : "There are no results.";
    $("more-results").hidden = this.after.length < this.k || this.k === MOST;
    $("query-help").replaceChildren(...help(this.upload));
    this.#offerOrder();
  }

  async update() {
    if (!(await busy(this.ask())) || current !== this) return;
    if (!isAttending()) return this.sort();
    this.results.hold(this.after);
    this.#offerOrder();
  }

  #offerOrder() {
    const isPlainSorted = $("before-side").hidden || this.plain.shows(this.before);
    this.isSorted = this.results.shows(this.after) && isPlainSorted && this.learned === this.wasLearned;
    if (this.isSorted && document.activeElement === $("sort")) $("query-name").focus({ preventScroll: true });
    $("sort").disabled = this.isSorted;
  }

  keep() {
    return {
      stamp: status.stamp,
      ids: this.results.ids,
      facts: this.results.ids.map((id) => [id, this.facts.get(id)]),
    };
  }
}

function help(upload) {
  if (upload) return ["An upload is not in the index, so its results cannot be judged. Open one of them to teach."];
  if (Object.values(status.taught).some(Boolean)) {
    return ["Mark results ✓ or ✕. A ✕ leaves, and the rest are ranked anew."];
  }
  const teach = element("a", { href: link({ teach: "" }) }, "Teach");
  return ["Nothing has been taught yet. Mark results ✓ or ✕, here or in ", teach, ", and then press Re-index."];
}

export async function search(place, kept) {
  if (!place.has("id") && !uploadOf(place)) {
    throw new Error("The page no longer has the image that was uploaded. Upload it again.");
  }
  const own = new Search(place, kept?.facts);
  const needsFacts = place.has("id") && own.columns.length;
  const [item] = await Promise.all([needsFacts && request("item", { id: place.get("id") }), own.ask()]);
  return () => {
    current = own;
    const title = own.query ?? own.upload.name;
    $("query-picture").replaceChildren(own.upload ? preview(own.upload) : picture(own.query));
    $("query-picture").hidden = !status.pictures;
    $("query-name").textContent = title;
    $("query-facts").textContent = item
      ? own.columns.map((column) => `${column}: ${shown(item.metadata[column])}`).join("\n")
      : "";
    own.draw(kept?.stamp === status.stamp ? kept.ids : undefined);
    return { title, keep: () => own.keep(), renew: () => own.update().catch(complain), leave: () => (current = null) };
  };
}

on("stored", (judgements) => {
  if (current && judgements.some(({ a, b }) => a === current.query || b === current.query)) {
    current.update().catch(complain);
  }
});
addEventListener("pointerdown", (event) => (device = event.pointerType), true);
addEventListener("keydown", () => (device = "keys"), true);
$("sides").onpointerleave = () =>
  setTimeout(() => current && !current.isSorted && !isAttending() && current.sort(), 1000 * SETTLE_SECONDS);
$("sort").onclick = () => current?.sort();
$("compare").onchange = () => go(changed({ before: $("compare").checked ? null : 0 }), { replace: true });
$("more-results").onclick = () => {
  focusCard($("after").lastElementChild, { preventScroll: true }); // the keys then go on to the first new result
  go(changed({ k: Math.min(current.k + STEP, MOST) }), { replace: true });
};

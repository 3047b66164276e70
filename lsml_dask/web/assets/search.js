// The results of an item, an upload or words. They are ranked anew whenever their marks or the generation change.

import { changed, filters, go, hasFilters, link, place, unfiltered } from "./address.js";
import { busy, request } from "./api.js";
import { captionLines } from "./captions.js";
import { card, focusCard } from "./cards.js";
import { $, element, linkButton, on, showReason } from "./dom.js";
import { markOn } from "./marks.js";
import { complain } from "./notices.js";
import { picture, preview } from "./pictures.js";
import { Results } from "./results.js";
import { status } from "./status.js";
import { uploadOf } from "./uploads.js";

const STEP = 20;
const MOST = 200;
const SETTLE_SECONDS = 1;

// Words and uploads are not in the index, so their ✓ and ✕ cannot be stored. They refine that one search.
const examplesBySearch = new Map();

let current = null;
let device = matchMedia("(hover: none)").matches ? "touch" : "mouse"; // that was used last

// Only a mouse can show that it is about to click nothing.
const isAttending = () => device !== "mouse" || $("sides").matches(":hover") || $("large").open;

class Search {
  #turn = 0;
  #groups = new Map(); // each result's value in the column that the list is grouped by

  constructor(place) {
    this.k = Math.min(Number.parseInt(place.get("k")) || STEP, MOST);
    this.upload = uploadOf(place);
    this.text = place.has("id") || this.upload ? null : place.get("text");
    this.asked = { ...filters(), k: this.k, column: place.get("group_by") };
    if (place.has("id")) {
      Object.assign(this.asked, { id: place.get("id"), refine: true });
    } else {
      Object.assign(this.asked, { text: this.text, same: null, different: null });
      const key = this.upload ?? this.text;
      if (!examplesBySearch.has(key)) examplesBySearch.set(key, new Map());
      this.examples = examplesBySearch.get(key);
    }
  }

  #examples(verdict) {
    return [...(this.examples ?? [])].filter(([, value]) => value === verdict).map(([id]) => id);
  }

  #choiceOn(id) {
    if (!this.examples) return markOn(this.query, id);
    return {
      names: { yes: "More like this", no: "Less like this" },
      read: () => ({ value: this.examples.get(id) ?? null }),
      decide: (value) => {
        this.examples.set(id, value);
        this.update();
      },
    };
  }

  // Resolves to whether this is still the latest answer that was asked for.
  async ask() {
    const turn = ++this.#turn;
    const like = this.#examples(true);
    const asked = { ...this.asked, like, unlike: this.#examples(false) };
    const found = await request("search", asked, { body: this.upload });
    if (turn !== this.#turn) return false;
    for (const { id, metadata } of found.after) {
      const [group = null] = Object.values(metadata);
      this.#groups.set(id, group === null ? null : JSON.stringify(group));
    }
    this.query = found.query;
    this.hints = found.hints;
    this.learned = status.learned;
    this.before = found.before.map(({ id }) => id);
    this.after = [...new Set([...like, ...found.after.map(({ id }) => id)])].slice(0, this.k);
    return true;
  }

  // `left` is the order in which the results were left, if they have been shown before.
  draw(left = []) {
    const make = (id) => card(id, { beside: this.query, choice: this.#choiceOn(id) });
    const isOut = (id) => this.#choiceOn(id).read().value === false;
    this.results = new Results($("after"), make, isOut, (id) => this.#groups.get(id) ?? null);
    this.plain = new Results($("before"), make);
    this.sort([...new Set([...left.filter((id) => !isOut(id)), ...this.after])].slice(0, this.k));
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
    showReason($("search-empty"), order.length ? null : whyEmpty());
    $("more-results").hidden = this.after.length < this.k || this.k === MOST;
    this.#showState();
  }

  async update() {
    const isLatest = await busy(this.ask()).catch(complain);
    if (!isLatest || current !== this) return;
    if (!isAttending() || !this.results.ids.length) return this.sort();
    this.results.hold(this.after);
    this.#showState();
  }

  #showState() {
    const isPlainSorted = $("before-side").hidden || this.plain.shows(this.before);
    this.isSorted = this.results.shows(this.after) && isPlainSorted && this.learned === this.wasLearned;
    if (this.isSorted && document.activeElement === $("sort")) $("query-name").focus({ preventScroll: true });
    $("sort").disabled = this.isSorted;
    $("clear-examples").disabled = !this.#examples(true).length && !this.#examples(false).length;
  }
}

function whyEmpty() {
  if (!hasFilters()) return ["There are no other items, apart from any that are marked ✕."];
  return ["No other item passes the filters above.", linkButton("Remove the filters", unfiltered())];
}

function help({ examples }) {
  if (examples) return ["✓ and ✕ refine this search only, and are not stored. To teach, open one of the results."];
  if (Object.values(status.taught).some(Boolean)) {
    return ["Mark results ✓ or ✕. A ✕ leaves, and the rest are ranked anew."];
  }
  if (status.unlearned) return ["Mark results ✓ or ✕. Press Re-index to learn from the marks and labels so far."];
  const teach = element("a", { href: link({ teach: "" }) }, "Teach");
  return ["Nothing has been taught yet. Mark results ✓ or ✕, here or in ", teach, ", and then press Re-index."];
}

function showSubject({ query, upload, text }) {
  $("query-picture").hidden = !status.pictures || text !== null;
  if (upload) $("query-picture").append(preview(upload));
  if (query) $("query-picture").append(picture(query));
  $("query-role").textContent = text === null ? "More like" : "Pictures that look like";
  $("query-name").textContent = query ?? upload?.name ?? `“${text}”`;
  $("query-facts").replaceChildren(...(query ? captionLines(query, { named: true }) : []));
}

export async function search(place, memory) {
  if (place.has("upload") && !uploadOf(place)) {
    throw new Error("The page no longer has the image that was uploaded. Upload it again.");
  }
  const started = new Search(place);
  await started.ask();
  return () => {
    current = started;
    showSubject(started);
    $("query-help").replaceChildren(...help(started));
    $("clear-examples").hidden = !started.examples;
    started.draw(memory?.stamp === status.stamp ? memory.ids : []);
    return {
      title: $("query-name").textContent,
      hints: started.hints,
      memory: () => ({ stamp: status.stamp, ids: started.results.ids }),
      renew: () => {
        $("query-help").replaceChildren(...help(started));
        started.update();
      },
      leave: () => (current = null),
    };
  };
}

function sortIfUnattended() {
  if (current && !current.isSorted && !isAttending()) current.sort();
}

on("stored", (entries) => {
  if (current?.query && entries.some(({ a, b }) => a === current.query || b === current.query)) current.update();
});
addEventListener("pointerdown", (event) => (device = event.pointerType), true);
addEventListener("keydown", () => (device = "keys"), true);
$("sides").onpointerleave = () => setTimeout(sortIfUnattended, 1000 * SETTLE_SECONDS);
$("sort").onclick = () => current?.sort();
$("query-picture").onclick = () => go(changed({ large: current.query ?? "" }), { layer: true });
$("clear-examples").onclick = async () => {
  current.examples.clear();
  await current.update();
  current?.sort();
};
$("compare").onchange = () => go(changed({ before: $("compare").checked ? null : 0 }), { replace: true });
$("more-results").onclick = () => {
  focusCard($("after").lastElementChild, { preventScroll: true }); // the keys then go on to the first new result
  go(changed({ k: Math.min(current.k + STEP, MOST) }), { replace: true });
};

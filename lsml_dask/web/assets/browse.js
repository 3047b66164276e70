// The items: a random sample, or in order and by the page. For words, those that have them and those that look so.

import { changed, go, link, picked, unfiltered } from "./address.js";
import { request } from "./api.js";
import { card } from "./cards.js";
import { $, count, linkButton, number, randomSeed, showReason } from "./dom.js";
import { offsetOf, pastTheEnd, showPager } from "./pager.js";
import { status } from "./status.js";

const PAGE = 48;
const FEW_MATCHES = 14; // where what looks like the words comes below them
const ALIKE = 28;

// Resolves to {ids, notes}. An index that cannot search by words says in a note what to run.
async function lookAlikes(text) {
  try {
    const { after, hints } = await request("search", { ...picked(["where", "group_by"]), text, k: ALIKE });
    return { ids: after.map(({ id }) => id), notes: hints };
  } catch (error) {
    if (!error.status) throw error;
    return { ids: [], notes: [error.message] };
  }
}

async function whyEmpty(place, total) {
  if (total > 0) return pastTheEnd(PAGE, total);
  const q = place.get("q");
  const withWords = place.has("where") ? (await request("items", { q, limit: 1 })).total : 0;
  if (!withWords) return ["No item has all these words in its name or metadata."];
  const filters = place.getAll("where").join(" and ");
  const reason = q ? `These words match ${count(withWords, "item")}, but none has` : "No item has";
  return [`${reason} ${filters}.`, linkButton("Remove the filters", unfiltered())];
}

function describeRange(place, { items, total }, seed) {
  const all = count(total, place.has("group_by") ? "group" : "item");
  if (!items.length || items.length === total) return all;
  if (seed !== null) return `${items.length} at random of ${all}`;
  return `${number(offsetOf(place) + 1)} to ${number(offsetOf(place) + items.length)} of ${all}`;
}

function showAlike(words, alike, hints) {
  $("alike").hidden = !alike;
  if (!alike) return;
  const notes = alike.notes.filter((note) => !hints.includes(note));
  $("alike-note").textContent = notes.join(" ") || "A model chose these by what the pictures show.";
  $("alike-items").replaceChildren(...alike.ids.map((id) => card(id)));
  $("alike-more").href = link({ text: words });
  $("alike-more").hidden = !alike.ids.length;
}

export async function browse(place) {
  const words = place.get("q")?.trim();
  const isOpening = !["offset", "q", "where", "group_by"].some((name) => place.has(name)) && status.items > PAGE;
  const seed = place.get("seed") ?? (isOpening ? 0 : null);
  const offset = offsetOf(place);
  const showsBoth = Boolean(words) && status.words && !place.has("offset") && seed === null;
  const asked = { ...picked(["q", "where", "group_by"]), limit: showsBoth ? FEW_MATCHES : PAGE, offset, seed };
  const found = await request("items", asked);
  const wantsAlike = showsBoth || (words && status.pictures && !found.total);
  const alike = wantsAlike ? await lookAlikes(words) : null;
  const reason = found.items.length ? null : await whyEmpty(place, found.total);
  return () => {
    $("items").replaceChildren(...found.items.map((id) => card(id)));
    $("browse-count").textContent = alike ? "" : describeRange(place, found, seed);
    $("matches-title").hidden = !words;
    showReason($("browse-empty"), reason);
    const hasMore = showsBoth && found.total > found.items.length;
    const toAll = linkButton(`All ${number(found.total)} that have these words`, changed({ offset: 0 }));
    $("all-matches").replaceChildren(...(hasMore ? [toAll] : []));
    showAlike(words, alike, found.hints);
    $("shuffle").hidden = showsBoth || found.total <= PAGE;
    if (!showsBoth) showPager(seed === null ? offset : null, PAGE, found.total);
    return { title: words || "Search", hints: found.hints };
  };
}

$("shuffle").onclick = () => go(changed({ seed: randomSeed(), offset: null }));

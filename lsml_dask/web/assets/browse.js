// The items: a random sample, or in order and by the page.

import { changed, go, picked } from "./address.js";
import { request } from "./api.js";
import { card } from "./cards.js";
import { $, count, number } from "./dom.js";
import { offsetOf, showPager } from "./pager.js";
import { status } from "./status.js";

const PAGE = 48;

export const randomSeed = () => Math.floor(Math.random() * 1e9);

export async function browse(place) {
  const chosen = picked(["q", "where", "group_by", "column"]);
  const isOpening = !["offset", "q", "where", "group_by"].some((name) => place.has(name)) && status.items > PAGE;
  const [seed, offset] = [place.get("seed") ?? (isOpening ? 0 : null), offsetOf(place)];
  const { items, total, metadata } = await request("items", { ...chosen, limit: PAGE, offset, seed });
  const noun = place.has("group_by") ? "group" : "item";
  const range =
    seed === null ? `${number(offset + 1)} to ${number(offset + items.length)}` : `${items.length} at random`;
  return () => {
    $("items").replaceChildren(...items.map((id) => card(id, { facts: metadata[id] })));
    $("browse-count").textContent =
      items.length && total > items.length ? `${range} of ${count(total, noun)}` : count(total, noun);
    $("browse-empty").hidden = total > 0;
    $("shuffle").hidden = total <= PAGE;
    showPager(seed === null ? offset : null, PAGE, total);
    return { title: place.get("q") ?? "Search" };
  };
}

$("shuffle").onclick = () => go(changed({ seed: randomSeed(), offset: null }));

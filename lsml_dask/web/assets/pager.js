// Turning pages and jumping to one, for whichever list is shown.

import { changed, go } from "./address.js";
import { $, count, linkButton, number, onSubmit } from "./dom.js";

export const offsetOf = (place) => Math.max(0, Number.parseInt(place.get("offset")) || 0);

const addressOf = (page, size) => changed({ offset: (page - 1) * size, seed: null });

// Gives the reason why a page of a list that has items is empty, and the way out.
export function pastTheEnd(size, total) {
  const pages = Math.ceil(total / size);
  const wayOut = linkButton("Go to the last page", addressOf(pages, size));
  return [`This page is past the end: the list has ${count(pages, "page")}.`, wayOut];
}

// `offset` is null for a random sample, which is no page.
export function showPager(offset, size, total) {
  const page = offset === null ? 0 : Math.floor(offset / size) + 1;
  const pages = Math.ceil(total / size);
  const turnTo = (wanted) => go(addressOf(Math.min(wanted, pages), size));
  $("pager").hidden = pages < 2 || page > pages;
  Object.assign($("page-number"), { value: page || "", max: pages });
  $("page-count").textContent = `of ${number(pages)}`;
  Object.assign($("previous"), { disabled: page <= 1, onclick: () => turnTo(page - 1) });
  Object.assign($("next"), { disabled: page >= pages, onclick: () => turnTo(page + 1) });
  onSubmit($("pager"), () => turnTo($("page-number").valueAsNumber));
}

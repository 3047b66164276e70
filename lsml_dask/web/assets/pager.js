// Turning pages and jumping to one, for whichever list is shown.

import { changed, go } from "./address.js";
import { $, number } from "./dom.js";

export const offsetOf = (place) => Math.max(0, Number.parseInt(place.get("offset")) || 0);

// `offset` is null for a random sample, which is no page.
export function showPager(offset, size, total) {
  const [page, pages] = [offset === null ? 0 : Math.floor(offset / size) + 1, Math.ceil(total / size)];
  const turnTo = (wanted) => go(changed({ offset: (Math.min(wanted, pages) - 1) * size, seed: null }));
  $("pager").hidden = pages < 2 && page <= 1;
  Object.assign($("page-number"), { value: page || "", max: pages });
  $("page-count").textContent = `of ${number(pages)}`;
  Object.assign($("previous"), { disabled: page <= 1, onclick: () => turnTo(page - 1) });
  Object.assign($("next"), { disabled: page >= pages, onclick: () => turnTo(page + 1) });
  $("pager").onsubmit = (event) => {
    event.preventDefault();
    turnTo($("page-number").valueAsNumber);
  };
}

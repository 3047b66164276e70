// The Kinds screen, which shows one of several lists.
//
// A list is `async (place, memory) => {title, help, content, ...}`. It may also give `reason` (why it is empty),
// `actions` (buttons for its foot), `kinds` and `chosen` (to link to), `pages`, and a section's `start` and `memory`.

import { changed, go, link } from "./address.js";
import { $, element, number, on, onSubmit, showReason } from "./dom.js";
import { groups } from "./groups.js";
import { showPager } from "./pager.js";
import { copies, doubts, oddest, review } from "./review.js";
import { status } from "./status.js";

const LISTS = { "": groups, review, doubts, oddest, copies };

function kindLink({ name, given, predicted }, chosen) {
  const source = given ? `${number(given)} labelled` : "from words";
  const counts = element("span", { className: "quiet" }, ` ${source}, about ${number(predicted)} more`);
  const properties = { href: link({ kinds: "review", kind: name }), ariaCurrent: name === chosen ? "true" : null };
  return element("li", {}, element("a", { className: "button", ...properties }, name, counts));
}

function showControls(place, name, list) {
  for (const tab of $("kinds-lists").children) {
    tab.href = link({ kinds: tab.dataset.list });
    tab.ariaCurrent = tab.dataset.list === name ? "true" : null;
  }
  $("kind-words").hidden = name !== "" || !status.words;
  $("kind-text").value = place.get("words") ?? "";
  $("named-kinds").hidden = !list.kinds?.length;
  $("named-kinds").replaceChildren(...(list.kinds ?? []).map((kind) => kindLink(kind, list.chosen)));
  $("surest-label").hidden = list.chosen === undefined;
  $("surest").checked = place.has("surest");
}

export async function kinds(place, memory) {
  const name = Object.hasOwn(LISTS, place.get("kinds")) ? place.get("kinds") : "";
  const list = await LISTS[name](place, memory);
  return () => {
    $("kinds-title").textContent = list.title;
    $("kinds-help").textContent = list.help;
    showControls(place, name, list);
    $("kind-items").replaceChildren(...list.content());
    showReason($("kinds-empty"), list.reason);
    $("kinds-actions").replaceChildren(...(list.actions ?? []));
    if (list.pages) showPager(...list.pages);
    // A new generation leaves the list as it is, since someone is working through it.
    return { title: "Kinds", start: list.start?.(), memory: list.memory, renew: () => {} };
  };
}

on("shown", () => $("named-kinds").querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" }));
onSubmit($("kind-words"), () => go(link({ kinds: "", words: $("kind-text").value.trim() })));
$("surest").onchange = () => go(changed({ surest: $("surest").checked ? "" : null }));

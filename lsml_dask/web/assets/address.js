// The address holds the state. Each entry of the history also remembers how it was left.

import { parameters } from "./api.js";
import { emit, uniqueName } from "./dom.js";
import { tabShelf } from "./shelves.js";

const FILTERS = ["where", "same", "different", "group_by"];
const CARRIED = ["view", "column", "before", ...FILTERS]; // from one place to the next
const REMEMBERED_ENTRIES = 50;

export const place = () => new URLSearchParams(location.hash.slice(1));

// Gives the list of values that the address has for each of these names.
export function picked(names) {
  const now = place();
  return Object.fromEntries(names.map((name) => [name, now.getAll(name)]));
}

export const filters = () => picked(FILTERS);
export const hasFilters = () => FILTERS.some((name) => place().has(name));

const address = (values) => `#${parameters(values)}`.replace(/=(?=&|$)/g, "");

// Makes the address of another place, with the same view, filters and captions. Its own names come first.
export const link = (values) => address({ ...values, ...picked(CARRIED), ...values });

// Makes the address of this place, with some changes.
export const changed = (values) => address({ ...picked([...place().keys()]), ...values });

export const unfiltered = () => changed(Object.fromEntries([...FILTERS, "offset"].map((name) => [name, null])));

// With `replace` there is no step for Back, and the page stays where it is scrolled to. A layer, such as the large
// view, is a step that shares the entry beneath it.
export function go(target, { replace = false, layer = false } = {}) {
  if (replace || target === (location.hash || "#")) history.replaceState(history.state, "", target);
  else history.pushState(layer ? { entry: entry(), layer } : null, "", target);
  emit("address");
}

// Gives the name of the history's current entry.
export function entry() {
  if (!history.state) history.replaceState({ entry: uniqueName() }, "");
  return history.state.entry;
}

export const recall = (name) => new Map(tabShelf.get("lsml:entries")).get(name);

export function remember(name, memory) {
  const others = (tabShelf.get("lsml:entries") ?? []).filter(([other]) => other !== name);
  tabShelf.set("lsml:entries", [...others, [name, memory]].slice(-REMEMBERED_ENTRIES));
}

// The token is in a cookie by now. In the address, it would be shared along with every link.
if (location.search) history.replaceState(history.state, "", location.pathname + location.hash);

history.scrollRestoration = "manual";
addEventListener("popstate", () => emit("address"));
addEventListener("click", (event) => {
  const target = event.target.closest("a[href^='#']");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault(); // the browser would scroll before the place could be remembered
  go(target.getAttribute("href"));
});

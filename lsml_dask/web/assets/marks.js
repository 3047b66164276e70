// Marking, labelling and undoing. What was said counts on the page at once, whether or not it is stored yet.

import { curator } from "./curator.js";
import { $, count, on, uniqueName } from "./dom.js";
import { notify } from "./notices.js";
import { post, waiting } from "./outbox.js";
import { tabShelf } from "./shelves.js";
import { status } from "./status.js";
import { isLabel, stored, subjectOf, valueOf, withValue } from "./stored.js";

const UNDO_DEPTH = 500;
const undoKey = () => `lsml:actions:${status.store}:${status.view}`;

// What was done in this tab, oldest first. Each action is the list of entries that would undo it.
const actions = () => tabShelf.get(undoKey()) ?? [];

// Says where a pair, {a, b}, or an item, {id}, stands.
export function lookUp(about) {
  const subject = subjectOf(about);
  const unsaved = waiting().findLast((entry) => entry.view === status.view && subjectOf(entry) === subject);
  const entry = unsaved ?? stored.get(subject);
  return { entry, value: entry ? valueOf(entry) : null, isSaved: !unsaved };
}

export const verdictOf = (a, b) => lookUp({ a, b }).value;
export const labelOf = (id) => lookUp({ id }).value;

// Stores some entries as one action, which one undo takes back.
export function say(entries) {
  const signed = entries.map((entry) => ({ ...entry, by: curator(), token: uniqueName() }));
  const undos = signed.map((entry) => ({
    ...withValue(entry, lookUp(entry).value), // to show until the server has said what returns
    checked: false,
    token: uniqueName(),
    undoes: entry.token,
  }));
  tabShelf.set(undoKey(), [...actions(), undos].slice(-UNDO_DEPTH));
  post(signed);
}

export function undo() {
  const earlier = actions();
  const undos = earlier.pop();
  if (!undos) return;
  tabShelf.set(undoKey(), earlier);
  post(undos);
  const [first] = undos;
  const subject = undos.length > 1 ? count(undos.length, "item") : (first.id ?? first.b);
  notify("undo", `Undid your ${isLabel(first) ? "label" : "mark"} on ${subject}.`, { kind: "brief" });
}

// The choice of a tile that marks a pair. `more` goes into each mark.
export function markOn(a, b, more = {}) {
  return {
    names: { yes: "Similar", no: "Not similar" },
    read: () => lookUp({ a, b }),
    decide: (similar) => say([{ a, b, similar, ...more }]),
  };
}

for (const name of ["outbox", "shown"]) on(name, () => ($("undo").disabled = !actions().length));
$("undo").onclick = undo;

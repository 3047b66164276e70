// The marks and labels that the store holds. Only the server's word changes them.
//
// An entry is a mark, {a, b, similar}, or a label, {id, label}. It emits "stored" with those that have changed.

import { request } from "./api.js";
import { emit, on } from "./dom.js";
import { status } from "./status.js";

export const isLabel = (entry) => "id" in entry;
export const valueOf = (entry) => (isLabel(entry) ? entry.label : entry.similar);
export const withValue = (entry, value) => ({ ...entry, [isLabel(entry) ? "label" : "similar"]: value });

// Names the pair or the item that an entry is about.
export const subjectOf = (entry) => JSON.stringify(isLabel(entry) ? [entry.id] : [entry.a, entry.b].sort());

// The last word on each subject. One that was taken back has the value null.
export const stored = new Map();

let edition = null; // a new generation may rename, erase or learn any entry, and then all are read again
let batches = 0;
let reading = Promise.resolve();

async function read() {
  const wanted = status.edition;
  const asked = { since: wanted === edition ? batches : 0, taken_back: true, view: status.view };
  const [marks, labels] = await Promise.all(
    ["judgements", "labels"].map((path) => request(path, asked, { seconds: 60 })),
  );
  const entries = [...marks.judgements, ...labels.labels];
  const isNewEdition = wanted !== edition;
  if (isNewEdition) stored.clear();
  edition = wanted;
  batches = Math.min(marks.batches, labels.batches);
  for (const entry of entries) {
    stored.delete(subjectOf(entry)); // so that the latest comes last
    stored.set(subjectOf(entry), entry);
  }
  if (entries.length || isNewEdition) emit("stored", entries);
}

// Reads what is new. Reads take turns, so that an old answer never overwrites a newer.
export const sync = () => (reading = reading.then(read, read));

on("status", () => {
  if (status.batches !== batches || status.edition !== edition) sync().catch(() => {}); // the next status tries again
});

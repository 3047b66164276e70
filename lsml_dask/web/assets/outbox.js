// Marks and labels on their way to the store. The browser keeps each until the store has it, so a reload or an outage
// loses none. Any tab may send any of them: the store counts a token once.

import { Unreachable, request } from "./api.js";
import { count, emit, on } from "./dom.js";
import { clear, notify } from "./notices.js";
import { browserShelf } from "./shelves.js";
import { refresh, status } from "./status.js";
import { isLabel, sync } from "./stored.js";

const BATCH = 500;
const entries = new Map(); // by their keys on the shelf
const unshelved = new Set(); // the keys of those that the browser refused to keep
const prefix = () => `lsml:outbox:${status.store}:`;
const keyOf = (entry) => prefix() + entry.token;

let sending = null;
export let isStuck = false;

// Lists what is not stored yet, oldest first.
export const waiting = () =>
  [...entries.values()].filter(({ view }) => status.views.includes(view)).sort((a, b) => a.order - b.order);

export function post(made) {
  let order = Math.max(Date.now(), (waiting().at(-1)?.order ?? 0) + 1);
  for (const fields of made) {
    const entry = { ...fields, view: status.view, order: order++ };
    entries.set(keyOf(entry), entry);
    if (!browserShelf.set(keyOf(entry), entry)) unshelved.add(keyOf(entry));
  }
  emit("outbox");
  flush();
}

function drop(key) {
  entries.delete(key);
  browserShelf.remove(key);
}

// An entry that can never be stored, such as one about an item that has left the index, must not hold up the others.
async function deliver(batch) {
  const [first] = batch;
  const [path, body] = isLabel(first) ? ["labels", { labels: batch }] : ["feedback", { judgements: batch }];
  try {
    await request(path, { view: first.view }, { body, seconds: 30 });
  } catch (error) {
    if (![400, 404].includes(error.status)) throw error;
    if (batch.length > 1) {
      for (const entry of batch) await deliver([entry]);
    } else {
      const noun = isLabel(first) ? "label" : "mark";
      notify(`refused:${first.token}`, `A ${noun} was not saved. ${error.message}`, { kind: "error" });
    }
  }
}

async function send() {
  while (waiting().length) {
    const [first] = waiting();
    const goesWithFirst = (entry) => entry.view === first.view && isLabel(entry) === isLabel(first);
    const batch = waiting().filter(goesWithFirst).slice(0, BATCH);
    await deliver(batch);
    await sync();
    batch.map(keyOf).forEach(drop);
    report(null);
  }
  refresh().catch(() => {}); // the regular look reports a server that is away
}

function describeWaiting() {
  const labels = waiting().filter(isLabel).length;
  const marks = waiting().length - labels;
  return [marks && count(marks, "mark"), labels && count(labels, "label")].filter(Boolean).join(" and ");
}

function report(error) {
  isStuck = error !== null;
  if (isStuck) {
    const cause = error instanceof Unreachable ? "" : ` ${error.message}`;
    const text = `Not saved yet: ${describeWaiting()}. This browser keeps trying, and you can go on.${cause}`;
    notify("outbox", text, { kind: "error" });
  } else {
    clear("outbox");
  }
  emit("outbox");
}

// Resolves when all are stored, or when that has failed for now.
export function flush() {
  if (waiting().length && !sending) {
    sending = send().catch(report);
    sending.finally(() => (sending = null));
  }
  return sending;
}

on("status", (earlier) => {
  if (!earlier.store) for (const [key, entry] of browserShelf.startingWith(prefix())) entries.set(key, entry);
  flush();
});

// Another tab has made an entry, or has stored one.
addEventListener("storage", async ({ key, newValue }) => {
  if (!key?.startsWith(prefix())) return;
  if (newValue) {
    entries.set(key, JSON.parse(newValue));
    emit("outbox");
  } else {
    await sync().catch(() => {}); // the next status makes up for it
    if (entries.delete(key)) report(null);
  }
});

addEventListener("beforeunload", (event) => {
  if ([...unshelved].some((key) => entries.has(key))) event.preventDefault();
});

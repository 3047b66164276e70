// Marks on their way to the store. The browser keeps each until the store has it, so a reload or an outage loses none.
// Any tab may send any of them: the store counts a token once.

import { Unreachable, request } from "./api.js";
import { count, emit, on } from "./dom.js";
import { clear, notify } from "./notices.js";
import { browserShelf } from "./shelves.js";
import { refresh, status } from "./status.js";
import { sync } from "./stored.js";

const BATCH = 500;
const marks = new Map(); // by their keys on the shelf
const unshelved = new Set(); // the keys of those that the browser refused to keep
const prefix = () => `lsml:outbox:${status.store}:`;
const keyOf = (mark) => prefix() + mark.token;

let sending = null;
export let isStuck = false;

export const waiting = () =>
  [...marks.values()].filter(({ view }) => status.views.includes(view)).sort((a, b) => a.order - b.order);

export function post(mark) {
  const own = { ...mark, view: status.view, order: Math.max(Date.now(), (waiting().at(-1)?.order ?? 0) + 1) };
  marks.set(keyOf(own), own);
  if (!browserShelf.set(keyOf(own), own)) unshelved.add(keyOf(own));
  emit("outbox");
  flush();
}

function drop(key) {
  marks.delete(key);
  browserShelf.remove(key);
}

// Only a mark on an item that has left the index can never be stored. It must not hold up the others.
async function deliver(judgements) {
  try {
    await request("feedback", { view: judgements[0].view }, { body: { judgements }, seconds: 30 });
  } catch (error) {
    if (error.status !== 404) throw error;
    if (judgements.length > 1) for (const one of judgements) await deliver([one]);
    else notify(`refused:${judgements[0].token}`, `A mark was not saved. ${error.message}`, { kind: "error" });
  }
}

async function send() {
  for (let all = waiting(); all.length; all = waiting()) {
    const batch = all.filter(({ view }) => view === all[0].view).slice(0, BATCH);
    await deliver(batch);
    await sync();
    batch.map(keyOf).forEach(drop);
    report(null);
  }
  refresh().catch(() => {}); // the regular look reports a server that is away
}

function report(error) {
  isStuck = error !== null;
  if (isStuck) {
    const cause = error instanceof Unreachable ? "" : ` ${error.message}`;
    const left = count(waiting().length, "mark");
    notify("outbox", `Not saved yet: ${left}. This browser keeps trying, and you can go on.${cause}`, {
      kind: "error",
    });
  } else clear("outbox");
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
  if (!earlier.store) for (const [key, mark] of browserShelf.startingWith(prefix())) marks.set(key, mark);
  flush();
});

// Another tab has made a mark, or has stored one.
addEventListener("storage", async ({ key, newValue }) => {
  if (!key?.startsWith(prefix())) return;
  if (newValue) {
    marks.set(key, JSON.parse(newValue));
    emit("outbox");
  } else {
    await sync().catch(() => {}); // the next status makes up for it
    if (marks.delete(key)) report(null);
  }
});

addEventListener("beforeunload", (event) => {
  if ([...unshelved].some((key) => marks.has(key))) event.preventDefault();
});

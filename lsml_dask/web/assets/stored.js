// The judgements that the store holds. Only the server's word changes them.

import { request } from "./api.js";
import { emit, on } from "./dom.js";
import { status } from "./status.js";

export const pairKey = (a, b) => JSON.stringify([a, b].sort());

// By pair, oldest first: {a, b, similar, batch, time}.
export const stored = new Map();

let batches = 0;
let reading = Promise.resolve();

async function read() {
  const answer = await request("judgements", { since: batches }, { seconds: 60 });
  if (answer.batches < batches) return location.reload(); // the view was made anew
  batches = answer.batches;
  for (const judgement of answer.judgements) {
    const key = pairKey(judgement.a, judgement.b);
    stored.delete(key);
    if (judgement.similar !== null) stored.set(key, judgement);
  }
  if (answer.judgements.length) emit("stored", answer.judgements);
}

// One read at a time, so that an old answer never overwrites a newer.
export const sync = () => (reading = reading.then(read, read));

// A read that fails is made again at the next status.
on("status", () => status.batches !== batches && sync().catch(() => {}));

// Where the served view stands.
// It emits "status" at each answer, "generation" for a new one of the same view, and "back" after an outage.

import { request, scope } from "./api.js";
import { emit, on } from "./dom.js";
import { clear, notify } from "./notices.js";

const TICK_SECONDS = 0.4; // between two looks during a run
const IDLE_TICKS = 5; // and at other times

export const status = {};

let asked = 0;
let latest = null;
let failed = false;

async function look(turn) {
  const answer = await request("status", { store: null }, { seconds: 15 }).catch((error) => {
    failed = true;
    throw error;
  });
  if (turn !== asked) return latest;
  if (status.store && status.store !== answer.store) return location.replace(location.pathname);
  const earlier = { ...status };
  const wasAway = failed;
  Object.assign(status, answer);
  Object.assign(scope, { store: status.store, view: status.view });
  failed = false;
  clear("server");
  emit("status", earlier);
  if (earlier.view === status.view && earlier.stamp !== status.stamp) emit("generation");
  if (wasAway) emit("back");
}

// Resolves when `status` is at least as new as this call.
export const refresh = () => (latest = look(++asked));

export async function watch() {
  const lookAndTell = () => refresh().catch((error) => notify("server", error.message, { kind: "error" }));
  document.addEventListener("visibilitychange", () => document.hidden || lookAndTell());
  for (let tick = 1; ; tick++) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * TICK_SECONDS));
    const isRunning = !failed && status.reindex?.state === "running";
    const isDue = tick % IDLE_TICKS === 0 && (failed || !document.hidden);
    if (isRunning || isDue) await lookAndTell();
  }
}

on("unreachable", () => (failed = true)); // an outage may begin and end between two looks

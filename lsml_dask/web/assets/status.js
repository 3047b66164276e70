// Where the served view stands.
// It emits "status" at each answer, "generation" for a new one, and "back" after an outage.

import { request, scope } from "./api.js";
import { emit, on } from "./dom.js";
import { clear, notify } from "./notices.js";

const TICK_SECONDS = 0.4;
const IDLE_TICKS = 5; // between two looks, unless something is awaited

export const status = {};

let asked = 0;
let failed = false;

export async function refresh() {
  const turn = ++asked;
  const answer = await request("status", { store: null }, { seconds: 15 }).catch((error) => {
    failed = true;
    throw error;
  });
  if (turn !== asked && status.store) return;
  if (status.store && status.store !== answer.store) return location.replace(location.pathname);
  const [earlier, wasAway] = [{ ...status }, failed];
  Object.assign(status, answer);
  Object.assign(scope, { store: status.store, view: status.view });
  failed = false;
  clear("server");
  emit("status", earlier);
  if (earlier.stamp && earlier.stamp !== status.stamp) emit("generation");
  if (wasAway) emit("back");
}

export async function watch() {
  const look = () => refresh().catch((error) => notify("server", error.message, { kind: "error" }));
  document.addEventListener("visibilitychange", () => document.hidden || look());
  for (let tick = 1; ; tick++) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * TICK_SECONDS));
    if (failed || status.reindex.state === "running" || (tick % IDLE_TICKS === 0 && !document.hidden)) await look();
  }
}

on("unreachable", () => (failed = true)); // an outage may begin and end between two looks

// Requests to the server, and the sign that one is being waited for.

import { $, emit } from "./dom.js";

// Every request names these once they are known.
export const scope = { view: null, store: null };

export class Unreachable extends Error {
  message = "The server does not answer. Is `lsml serve` still running?";
}

function unreachable() {
  emit("unreachable");
  throw new Unreachable();
}

// A list becomes a repeated parameter, and null is left out.
export function parameters(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value ?? []].flat().map((one) => [name, one]));
  return new URLSearchParams(pairs);
}

export const url = (path, values) => `api/${path}?${parameters({ ...scope, ...values })}`;

function optionsFor(body) {
  if (body === undefined) return {};
  if (body instanceof Blob) return { method: "POST", body };
  return { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
}

// `read` takes the response. `seconds` is how long to wait for it, if not for ever.
export async function request(path, values, { body, seconds, read = (response) => response.json() } = {}) {
  const signal = seconds && AbortSignal.timeout(1000 * seconds);
  const response = await fetch(url(path, values), { ...optionsFor(body), signal }).catch(unreachable);
  if (response.ok) return read(response).catch(unreachable);
  const { detail } = await response.json().catch(() => ({ detail: "The server failed. Its terminal says why." }));
  throw Object.assign(new Error(detail), { status: response.status });
}

let awaited = 0;

function countAwaited(change) {
  awaited += change;
  $("busy").hidden = !awaited;
  document.querySelector("main").ariaBusy = awaited > 0;
}

// Shows that the page is loading until a promise is settled.
export async function busy(work) {
  countAwaited(1);
  try {
    return await work;
  } finally {
    countAwaited(-1);
  }
}

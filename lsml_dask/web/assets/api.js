// Requests to the server, and the sign that one is being waited for.

import { $, emit } from "./dom.js";

// Every request names these once they are known.
export const scope = { view: new URLSearchParams(location.hash.slice(1)).get("view"), store: null };

export class Unreachable extends Error {
  message = "The server does not answer. Is `lsml serve` still running?";
}

function unreachable() {
  emit("unreachable");
  throw new Unreachable();
}

// A list is a repeated parameter, and null is left out.
export function parameters(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value ?? []].flat().map((own) => [name, own]));
  return new URLSearchParams(pairs);
}

export const url = (path, values) => `api/${path}?${parameters({ ...scope, ...values })}`;

// `read` takes the response. `seconds` is how long to wait for it, if not for ever.
export async function request(path, values, { body, seconds, read = (response) => response.json() } = {}) {
  const json = { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const options = body === undefined ? {} : { method: "POST", ...(body instanceof Blob ? { body } : json) };
  const signal = seconds && AbortSignal.timeout(1000 * seconds);
  const response = await fetch(url(path, values), { ...options, signal }).catch(unreachable);
  if (response.ok) return read(response).catch(unreachable);
  const { detail } = await response.json().catch(() => ({ detail: "The server failed. Its terminal says why." }));
  throw Object.assign(new Error(detail), { status: response.status });
}

let awaited = 0;

export async function busy(work) {
  const show = (change) => {
    awaited += change;
    $("busy").hidden = !awaited;
    document.querySelector("main").ariaBusy = awaited > 0;
  };
  show(1);
  try {
    return await work;
  } finally {
    show(-1);
  }
}

// Messages in a strip at the foot of the window, so that none is missed and none moves the page.
// Each topic has at most one, and it lasts only while it is true.

import { Unreachable } from "./api.js";
import { $, element, on, setText } from "./dom.js";

const BRIEF_SECONDS = 5;
const notices = new Map(); // by topic: {node, isTrue}

function draw(topic, { kind, action, details, onDismiss }) {
  const dismiss = element("button", { className: "dismiss", ariaLabel: "Dismiss" }, "✕");
  const list = element("ul", {}, ...details.map((text) => element("li", {}, text)));
  const role = kind === "error" ? "alert" : null;
  const node = element("div", { className: "notice", role }, element("p"), list, action, dismiss);
  Object.assign(node.dataset, { topic, kind });
  dismiss.onclick = () => {
    node.remove(); // it stays known, so that a trouble which goes on does not bring it back
    onDismiss?.();
  };
  $("notices").append(node);
  if (kind === "brief") setTimeout(() => node.remove(), 1000 * BRIEF_SECONDS);
  return node;
}

// `kind` is "error", "brief" or "plain". `action` is a link or a button, and `details` are further lines.
// `isTrue()` is asked whenever the status or the place changes.
export function notify(topic, text, { kind = "plain", action = "", details = [], isTrue, onDismiss } = {}) {
  const canStay = notices.get(topic)?.node.dataset.kind === kind && kind !== "brief" && !action;
  if (!canStay) {
    clear(topic);
    notices.set(topic, { node: draw(topic, { kind, action, details, onDismiss }), isTrue });
  }
  setText(notices.get(topic).node.firstChild, text);
}

export function clear(topic) {
  notices.get(topic)?.node.remove();
  notices.delete(topic);
}

// Tells why something that the user asked for has failed. A server that is away has one notice, until it is back.
export function complain(error, isTrue) {
  const topic = error instanceof Unreachable ? "server" : "failure";
  clear(topic);
  notify(topic, error.message, { kind: "error", isTrue: topic === "failure" ? isTrue : undefined });
}

function clearUntrue() {
  for (const [topic, { isTrue }] of notices) if (isTrue && !isTrue()) clear(topic);
}

for (const name of ["status", "shown"]) on(name, clearUntrue);

// What takes the focus is scrolled clear of the strip.
new ResizeObserver(() => {
  document.documentElement.style.setProperty("--notices", `${$("notices").offsetHeight}px`);
}).observe($("notices"));

// Messages that float in view, so that none is missed and none moves the page. Each topic has at most one.

import { Unreachable } from "./api.js";
import { $, element, setText } from "./dom.js";

const BRIEF_SECONDS = 5;
const notices = new Map();

// `kind` is "error", "brief" or "plain". `action` is a link or a button.
export function notify(topic, text, { kind = "plain", action = "", onDismiss } = {}) {
  if (notices.get(topic)?.dataset.kind !== kind || kind === "brief" || action) {
    clear(topic);
    const dismiss = element("button", { className: "dismiss", ariaLabel: "Dismiss" }, "✕");
    const node = element(
      "div",
      { className: "notice", role: kind === "error" ? "alert" : null },
      element("p"),
      action,
      dismiss,
    );
    dismiss.onclick = () => {
      node.remove(); // it stays known, so that a trouble which goes on does not bring it back
      onDismiss?.();
    };
    Object.assign(node.dataset, { topic, kind });
    notices.set(topic, node);
    $("notices").append(node);
    if (kind === "brief") setTimeout(() => node.remove(), 1000 * BRIEF_SECONDS);
  }
  setText(notices.get(topic).firstChild, text);
}

export function clear(topic) {
  notices.get(topic)?.remove();
  notices.delete(topic);
}

// For something that the user asked for. A server that is away has one notice, which goes when it is back.
export function complain(error) {
  const topic = error instanceof Unreachable ? "server" : "failure";
  clear(topic);
  notify(topic, error.message, { kind: "error" });
}

// Marking and undoing, and how a pair's buttons show its verdict and whether that is stored.

import { $, on } from "./dom.js";
import { notify } from "./notices.js";
import { post, waiting } from "./outbox.js";
import { tabShelf } from "./shelves.js";
import { status } from "./status.js";
import { pairKey, stored } from "./stored.js";

const UNDO_DEPTH = 500;
const undoKey = () => `lsml:undo:${status.store}:${status.view}`;
const made = () => tabShelf.get(undoKey()) ?? []; // this tab's marks, each with the verdict before it

function lookUp(a, b) {
  const key = pairKey(a, b);
  const unsaved = waiting().findLast((mark) => mark.view === status.view && pairKey(mark.a, mark.b) === key);
  return { similar: (unsaved ?? stored.get(key))?.similar ?? null, isSaved: !unsaved };
}

export const verdictOf = (a, b) => lookUp(a, b).similar;

export function judge(a, b, similar) {
  const token = crypto.randomUUID();
  tabShelf.set(undoKey(), [...made(), { a, b, token, earlier: verdictOf(a, b) }].slice(-UNDO_DEPTH));
  post({ a, b, similar, token });
}

export function undo() {
  const history = made();
  if (!history.length) return;
  const { a, b, token, earlier } = history.pop();
  tabShelf.set(undoKey(), history);
  post({ a, b, similar: earlier, token: crypto.randomUUID(), undoes: token });
  notify("undo", `Undid your mark on ${b}.`, { kind: "brief" });
}

// Makes the buttons in `node` those of this pair.
export function bindVerdict(node, a, b) {
  Object.assign(node.dataset, { a, b });
  for (const [name, similar] of [
    [".yes", true],
    [".no", false],
    [".clear", null],
  ]) {
    const button = node.querySelector(name);
    if (!button) continue;
    button.onclick = (event) => {
      // The second half of a double click would take the mark back, or fall on the result that has just come.
      if (event.detail <= 1) judge(a, b, verdictOf(a, b) === similar ? null : similar);
    };
  }
  showVerdict(node);
}

function showVerdict(node) {
  const { similar, isSaved } = lookUp(node.dataset.a, node.dataset.b);
  node.dataset.saved = isSaved;
  node.querySelector(".yes").ariaPressed = similar === true;
  node.querySelector(".no").ariaPressed = similar === false;
  node.querySelector(".clear")?.setAttribute("aria-disabled", similar === null);
}

function showVerdicts() {
  document.querySelectorAll(".verdict[data-a]").forEach(showVerdict);
  $("undo").disabled = !made().length;
}

for (const name of ["outbox", "stored", "shown"]) on(name, showVerdicts);
$("undo").onclick = undo;

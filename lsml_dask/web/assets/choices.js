// The ✓, ✕ and ↺ buttons of a tile or of the large view. What they mean is up to a choice:
//
//   names        what each of the buttons "yes", "no" and "clear" does, in words. One with no name is not shown
//   read()       gives {value, isSaved}. The value is true, false or null, and `isSaved` is for what goes to the store
//   decide(v)    takes a new value. It may return a promise, which resolves to false if the user has called it off

import { on } from "./dom.js";

const BUTTONS = {
  yes: { value: true, key: "Y" },
  no: { value: false, key: "N" },
  clear: { value: null, key: "Delete" },
};
const choices = new WeakMap();

export const choiceOf = (buttons) => choices.get(buttons);

// Makes the buttons in a `.verdict` element those of a choice about the item `id`.
export function bindChoice(buttons, choice, id) {
  choices.set(buttons, choice);
  for (const [name, { value, key }] of Object.entries(BUTTONS)) {
    const button = buttons.querySelector(`.${name}`);
    if (!button) continue;
    button.hidden = !choice.names[name];
    button.title = `${choice.names[name]} (${key})`;
    button.ariaLabel = `${choice.names[name]}: ${id}`;
    button.onclick = (event) => {
      // The second half of a double click would take the mark back, or fall on the result that has just come.
      if (event.detail <= 1) decide(buttons, choice.read().value === value ? null : value);
    };
  }
  show(buttons);
}

// Resolves to whether the choice was made.
export async function decide(buttons, value) {
  const made = choiceOf(buttons).decide(value);
  showChoices();
  return (await made) !== false;
}

function show(buttons) {
  const { value, isSaved } = choiceOf(buttons).read();
  buttons.dataset.value = value;
  if (isSaved === undefined) delete buttons.dataset.saved;
  else buttons.dataset.saved = isSaved;
  buttons.querySelector(".yes").ariaPressed = value === true;
  buttons.querySelector(".no").ariaPressed = value === false;
  buttons.querySelector(".clear")?.setAttribute("aria-disabled", value === null);
}

function showChoices() {
  [...document.querySelectorAll(".verdict")].filter(choiceOf).forEach(show);
}

for (const name of ["outbox", "stored", "shown"]) on(name, showChoices);

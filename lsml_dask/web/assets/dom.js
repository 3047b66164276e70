// Small tools for the document. Ids and metadata reach it only as text nodes and attributes, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

// A value of a metadata column.
export function shown(value) {
  if (value === null || value === undefined) return "–";
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

// A live region that is given its own text again would be read out again.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setOptions(select, options, value = select.value) {
  select.replaceChildren(...options.map(([own, label]) => new Option(label, own, false, own === value)));
}

// Calls `action(text)` when typing pauses. Gives a function that sets the text, unless the user is still typing.
export function onTyped(input, action) {
  let pause = null;
  const stop = () => (pause = void clearTimeout(pause));
  input.addEventListener("input", () => {
    stop();
    pause = setTimeout(() => {
      stop();
      action(input.value);
    }, 250);
  });
  input.form?.addEventListener("submit", stop);
  return (text) => {
    if (!pause && input.value !== text) input.value = text;
  };
}

// The modules tell each other of changes by name.
export const emit = (name, detail) => dispatchEvent(new CustomEvent(`lsml:${name}`, { detail }));
export const on = (name, listener) => addEventListener(`lsml:${name}`, (event) => listener(event.detail));

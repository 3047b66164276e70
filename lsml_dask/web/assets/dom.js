// Small tools for the document. Ids and metadata reach it only as text nodes and attributes, never as markup.

const PAUSE_MILLISECONDS = 250;

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const linkButton = (text, href) => element("a", { className: "button", href }, text);
export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.min(Math.round(100 * share), 99)}%`; // a guess is never certain
export const randomSeed = () => Math.floor(Math.random() * 1e9);

// Browsers offer crypto.randomUUID only on localhost and over TLS.
export function uniqueName() {
  const words = crypto.getRandomValues(new Uint32Array(4));
  return [...words].map((word) => word.toString(36)).join("-");
}

// A live region that is given its own text again would be read out again.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Fills a node with the reason why a list is empty, and a way out. With no reason, it hides the node.
export function showReason(node, reason) {
  node.hidden = !reason;
  node.replaceChildren(...(reason ?? []));
}

// `options` are pairs of a value and its text.
export function setOptions(select, options, chosen = select.value) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value, false, value === chosen)));
}

// Calls `action(text)` when typing pauses. Returns a function that sets the text, unless the user is still typing.
export function onTyped(input, action) {
  let timer = null;
  const stop = () => {
    clearTimeout(timer);
    timer = null;
  };
  input.addEventListener("input", () => {
    stop();
    timer = setTimeout(() => {
      stop();
      action(input.value);
    }, PAUSE_MILLISECONDS);
  });
  input.form?.addEventListener("submit", stop);
  return (text) => {
    if (!timer && input.value !== text) input.value = text;
  };
}

export function onSubmit(form, action) {
  form.onsubmit = (event) => {
    event.preventDefault();
    action();
  };
}

// The modules tell each other of changes by name.
export const emit = (name, detail) => dispatchEvent(new CustomEvent(`lsml:${name}`, { detail }));
export const on = (name, listener) => addEventListener(`lsml:${name}`, (event) => listener(event.detail));

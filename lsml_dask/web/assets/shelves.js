// What the browser keeps as JSON: for this tab, and for all tabs. A browser may refuse either, or be full.

function shelf(storage) {
  const attempt = (action, otherwise) => {
    try {
      return action(storage());
    } catch {
      return otherwise;
    }
  };
  return {
    startingWith: (prefix) =>
      attempt(Object.entries, [])
        .filter(([key]) => key.startsWith(prefix))
        .map(([key, text]) => [key, JSON.parse(text)]),
    get: (key) => attempt((own) => JSON.parse(own.getItem(key)), null),
    remove: (key) => attempt((own) => own.removeItem(key)),
    // Whether it was kept.
    set: (key, value) => attempt((own) => own.setItem(key, JSON.stringify(value)) ?? true, false),
  };
}

export const tabShelf = shelf(() => sessionStorage);
export const browserShelf = shelf(() => localStorage);

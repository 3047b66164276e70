// What the browser keeps as JSON: for this tab, and for all tabs. A browser may refuse either, or be full.

function shelf(open) {
  const attempt = (action, otherwise) => {
    try {
      return action(open());
    } catch {
      return otherwise;
    }
  };
  return {
    startingWith: (prefix) =>
      attempt(Object.entries, [])
        .filter(([key]) => key.startsWith(prefix))
        .map(([key, text]) => [key, JSON.parse(text)]),
    get: (key) => attempt((storage) => JSON.parse(storage.getItem(key)), null),
    remove: (key) => attempt((storage) => storage.removeItem(key)),
    // Returns whether the browser took it.
    set: (key, value) => attempt((storage) => storage.setItem(key, JSON.stringify(value)) ?? true, false),
  };
}

export const tabShelf = shelf(() => sessionStorage);
export const browserShelf = shelf(() => localStorage);

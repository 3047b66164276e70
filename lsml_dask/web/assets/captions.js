// The columns that are shown under pictures. Every list gets them from here, so none outlives its generation.

import { changed, place } from "./address.js";
import { busy, request } from "./api.js";
import { element, linkButton, on } from "./dom.js";
import { notify } from "./notices.js";
import { status } from "./status.js";

const AT_ONCE = 1000;
const NONE = "–";

// Resolves to {gone, textOf(id, column)}, where `gone` lists the columns that the index does not have.
export async function fetchCaptions(ids, columns) {
  const answer = await request("captions", {}, { body: { ids, columns } });
  return { gone: answer.gone, textOf: (id, column) => answer.columns[column]?.[id] ?? NONE };
}

// Makes an empty line for each chosen column, so that nothing moves when the texts come.
export function captionLines(id, { named = false } = {}) {
  return place()
    .getAll("column")
    .map((column) => {
      const name = element("span", { className: named ? "" : "unseen" }, `${column}: `);
      const line = element("p", { className: "fact" }, name, element("span", {}, "\u00a0"));
      Object.assign(line.dataset, { item: id, column });
      return line;
    });
}

function explain(gone) {
  const left = place()
    .getAll("column")
    .filter((column) => !gone.includes(column));
  const address = location.hash;
  notify("captions", `This index has no column ${gone.join(" or ")}, so it cannot be shown under the pictures.`, {
    action: linkButton("Stop showing it", changed({ column: left })),
    isTrue: () => location.hash === address && gone.some((name) => !status.columns.some((c) => c.name === name)),
  });
}

async function fill(lines) {
  const { stamp } = status;
  for (const line of lines) line.dataset.stamp = stamp;
  const distinct = (name) => [...new Set(lines.map((line) => line.dataset[name]))];
  const { gone, textOf } = await fetchCaptions(distinct("item"), distinct("column"));
  for (const line of lines.filter((line) => line.dataset.stamp === stamp)) {
    const { item, column } = line.dataset;
    line.lastChild.textContent = textOf(item, column);
    line.title = line.textContent;
  }
  if (gone.length) explain(gone);
}

function fillStale() {
  const stale = [...document.querySelectorAll(".fact")].filter((line) => line.dataset.stamp !== status.stamp);
  while (stale.length) {
    const lines = stale.splice(0, AT_ONCE);
    busy(fill(lines)).catch(() => lines.forEach((line) => delete line.dataset.stamp)); // the next status tries again
  }
}

for (const name of ["shown", "status"]) on(name, fillStale);

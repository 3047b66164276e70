// The tabs, the switch between views, whether all marks are saved, and the line about the index.

import { changed, go, link } from "./address.js";
import { $, count, number, on, setOptions, setText } from "./dom.js";
import { isStuck, waiting } from "./outbox.js";
import { status } from "./status.js";

const TAB_OF = { search: "browse", check: "changes" }; // the sections that have none of their own

export function showTabs(section) {
  for (const name of ["browse", "teach", "kinds", "judgements", "changes"]) {
    $(`${name}-tab`).href = link(name === "browse" ? {} : { [name]: "" });
    $(`${name}-tab`).ariaCurrent = name === (TAB_OF[section] ?? section) ? "page" : null;
  }
}

function describeSaving(left) {
  if (!left) return status.batches ? "All saved" : "";
  return isStuck ? `${number(left)} not saved` : `Saving ${number(left)}…`;
}

function showSaved() {
  const left = waiting().length;
  setText($("saved"), describeSaving(left));
  $("saved").classList.toggle("stuck", isStuck && left > 0);
}

on("outbox", showSaved);
on("status", (earlier) => {
  const facts = [count(status.items, "item"), `generation ${status.generation}`, count(status.judgements, "mark")];
  setText($("summary"), [...facts, count(status.labels, "label")].join(" · "));
  showSaved();
  if (String(earlier.views) !== String(status.views) || earlier.view !== status.view) {
    const options = status.views.map((name) => [name, `${name} view`]);
    setOptions($("view"), options, status.view);
  }
  $("view").hidden = status.views.length < 2;
});

// The query, the words, the filters and the captions all go along.
$("view").onchange = () => go(changed({ view: $("view").value, offset: null, kind: null }));

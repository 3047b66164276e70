// The tabs, the switch between views, whether all marks are saved, and the line about the index.

import { go, link, picked } from "./address.js";
import { parameters } from "./api.js";
import { $, count, number, on, setOptions, setText } from "./dom.js";
import { isStuck, waiting } from "./outbox.js";
import { status } from "./status.js";

export function showTabs(current) {
  for (const name of ["browse", "teach", "judgements", "changes"]) {
    $(`${name}-tab`).href = link(name === "browse" ? {} : { [name]: "" });
    $(`${name}-tab`).ariaCurrent = name === current ? "page" : null;
  }
}

function showSaved() {
  const left = number(waiting().length);
  const isSaved = !waiting().length;
  setText(
    $("saved"),
    isSaved ? (status.batches ? "All saved" : "") : isStuck ? `${left} not saved` : `Saving ${left}…`,
  );
  $("saved").classList.toggle("stuck", isStuck && !isSaved);
}

on("outbox", showSaved);
on("status", (earlier) => {
  const facts = [count(status.items, "item"), `generation ${status.generation}`, `method ${status.method}`];
  setText($("summary"), [...facts, count(status.judgements, "judgement")].join(" · "));
  showSaved();
  if (String(earlier.views) !== String(status.views)) {
    setOptions(
      $("view"),
      status.views.map((name) => [name, `${name} view`]),
      status.view,
    );
  }
  $("view").hidden = status.views.length < 2;
});

// Views need not have the same columns, so the filters stay behind.
$("view").onchange = () =>
  go(`#${parameters({ view: $("view").value, ...picked(["id", "teach", "judgements", "changes"]) })}`);

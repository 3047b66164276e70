// What the last run understood and changed, whether a blind check found it better, and the way back.

import { link } from "./address.js";
import { request } from "./api.js";
import { card, grid, row } from "./cards.js";
import { $, element } from "./dom.js";
import { startRun } from "./reindex.js";
import { status } from "./status.js";

// Makes a heading and the tiles of one generation's results. Those that `others` lacks get the badge.
function results(title, query, ids, others, badge) {
  const tiles = ids.map((id) => card(id, { beside: query }));
  for (const tile of tiles) {
    if (!others.includes(tile.dataset.id)) tile.querySelector(".picture").dataset.badge = badge;
  }
  return [element("h2", {}, title), grid(tiles)];
}

function example({ query, before, after }, { since, generation }) {
  const earlier = results(`Generation ${since}`, query, before, after, "gone");
  const now = results(`Now: generation ${generation}`, query, after, before, "new");
  return row(query, element("div", {}, ...earlier, ...now));
}

function showRun() {
  $("changes-about").textContent = status.about;
  const verdict = status.verdict.replace(status.about, "");
  $("changes-verdict").textContent = `Generation ${status.generation}: ${verdict}`;
  const warnings = status.reindex.generation === status.generation ? status.reindex.warnings : [];
  const notes = new Set([...status.notes, ...warnings]);
  $("changes-notes").replaceChildren(...[...notes].map((note) => element("li", {}, note)));
}

// `generation` is the latest that had learned something else, or null.
function showActions(generation) {
  $("start-check").hidden = $("rollback").hidden = generation === null;
  $("start-check").href = link({ check: "" });
  $("rollback").textContent = `Roll back to what generation ${generation} had learned`;
  $("rollback").title = "Today's items, marks and labels stay";
  $("rollback").onclick = () => startRun("rollback", { generation, learning_only: true });
}

export async function changes() {
  const found = status.previous === null ? null : await request("changes", { since: status.previous });
  return () => {
    $("changes-title").textContent = found
      ? `What changed from generation ${found.since} to ${found.generation}`
      : "Nothing has changed yet";
    $("changes-summary").textContent =
      found?.summary ?? "After a re-index, this shows the results that changed most, and offers to roll back.";
    $("changes-outcome").textContent = found?.outcome?.sentence ?? "";
    $("changed").replaceChildren(...(found?.queries ?? []).map((query) => example(query, found)));
    showRun();
    showActions(found?.other_fit ?? null);
    return { title: "Changes" };
  };
}

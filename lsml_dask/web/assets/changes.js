// What the last re-index or rollback changed, and the way back.

import { busy, request } from "./api.js";
import { card, grid, row } from "./cards.js";
import { $, element } from "./dom.js";
import { complain, notify } from "./notices.js";
import { forgetRun } from "./reindex.js";
import { refresh, status } from "./status.js";

function example({ query, before, after }, since, generation) {
  const line = (label, ids, others) => {
    const tiles = ids.map((id) => card(id, { beside: query }));
    for (const node of tiles) {
      if (!others.includes(node.dataset.id)) node.querySelector(".picture").dataset.badge = label.badge;
    }
    return [element("h2", {}, label.title), grid(tiles)];
  };
  const lines = [
    ...line({ title: `Generation ${since}`, badge: "gone" }, before, after),
    ...line({ title: `Now: generation ${generation}`, badge: "new" }, after, before),
  ];
  return row(query, {}, element("div", {}, ...lines));
}

async function rollBack(generation) {
  await request("rollback", {}, { body: { generation } });
  forgetRun();
  await refresh();
  notify(
    "rollback",
    `Generation ${generation} is current. Your judgements are kept, and the next re-index learns from them all.`,
  );
}

export async function changes() {
  const found = status.previous === null ? null : await request("changes", { since: status.previous });
  return () => {
    const { since, generation, summary, queries } = found ?? { queries: [] };
    $("changes-title").textContent = found
      ? `What changed from generation ${since} to ${generation}`
      : "Nothing has changed yet";
    $("changes-summary").textContent =
      summary ?? "After a re-index, this shows the results that changed most, and offers to roll back.";
    $("changes-verdict").textContent = [`Generation ${status.generation}:`, status.verdict, ...status.notes].join(" ");
    $("changed").replaceChildren(...queries.map((query) => example(query, since, generation)));
    $("rollback").hidden = !found;
    $("rollback").textContent = `${since < generation ? "Roll back" : "Return"} to generation ${since}`;
    $("rollback").onclick = () => busy(rollBack(since)).catch(complain);
    return { title: "Changes" };
  };
}

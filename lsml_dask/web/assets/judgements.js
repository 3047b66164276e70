// Every stored judgement, newest first and by query. One that is taken back keeps its tile until the next visit.

import { changed, go, place } from "./address.js";
import { url } from "./api.js";
import { card, grid, row } from "./cards.js";
import { $, count, number, on, onTyped } from "./dom.js";
import { offsetOf, showPager } from "./pager.js";
import { status } from "./status.js";
import { stored, sync } from "./stored.js";

const PAGE = 60;
const KINDS = {
  similar: ({ similar }) => similar,
  dissimilar: ({ similar }) => !similar,
  new: ({ batch }) => batch > status.learned_batches,
};
const when = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

const showText = onTyped($("judgements-find"), (q) =>
  go(changed({ q: q || null, offset: null }), { replace: place().has("q") }),
);

function showCounts() {
  const [similar, dissimilar, unlearned] = Object.values(KINDS).map((test) =>
    number([...stored.values()].filter(test).length),
  );
  const counts = `${similar} similar, ${dissimilar} not similar. Not yet learned: ${unlearned}.`;
  $("judgements-count").textContent = stored.size ? `${count(stored.size, "pair")}: ${counts}` : "";
  $("download").hidden = !stored.size;
}

export async function judgements(place) {
  await sync();
  const [text, kind, offset] = [place.get("q") ?? "", place.get("kind") ?? "", offsetOf(place)];
  const isNamed = ({ a, b }) => `${a}\n${b}`.toLowerCase().includes(text.trim().toLowerCase());
  const chosen = [...stored.values()]
    .reverse()
    .filter(isNamed)
    .filter(KINDS[kind] ?? Boolean);
  const byQuery = (list) => [...Map.groupBy(list, ({ a }) => a)];
  const page = byQuery(chosen)
    .flatMap(([, own]) => own)
    .slice(offset, offset + PAGE);
  const tile = ({ a, b, time }) => card(b, { query: a, clearable: true, facts: { judged: when.format(1000 * time) } });
  return () => {
    showText(text);
    showCounts();
    $("judgements-kind").value = kind;
    $("download").href = url("judgements.csv");
    $("judged").replaceChildren(...byQuery(page).map(([query, own]) => row(query, {}, grid(own.map(tile)))));
    $("judgements-empty").hidden = chosen.length > 0;
    $("judgements-empty").textContent = stored.size
      ? "No judgement matches."
      : "There are none yet. Mark some results ✓ or ✕ in Search or Teach.";
    showPager(offset, PAGE, chosen.length);
    return { title: "Judgements", renew: showCounts };
  };
}

on("stored", () => $("judgements-view").hidden || showCounts());
$("judgements-kind").onchange = () => go(changed({ kind: $("judgements-kind").value || null, offset: null }));

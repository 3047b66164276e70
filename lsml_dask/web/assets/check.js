// The blind check: results that only one of two generations returns. The page is never told which returned what.

import { changed, go, link } from "./address.js";
import { request } from "./api.js";
import { card, grid, row } from "./cards.js";
import { $, randomSeed } from "./dom.js";
import { markOn } from "./marks.js";

function question({ query, candidates }, generations) {
  const tiles = candidates.map((id) => card(id, { beside: query, choice: markOn(query, id, { check: generations }) }));
  return row(query, grid(tiles));
}

export async function check(place, memory) {
  const seed = place.get("seed") ?? randomSeed();
  const round = memory ?? (await request("check", { count: 5, seed }));
  return () => {
    const [now, earlier] = round.check;
    history.replaceState(history.state, "", changed({ seed }));
    $("check-help").textContent =
      `In each row, one result is from generation ${earlier} and one from generation ${now}, in no order. ` +
      "Answer both, or skip both. The next re-index learns from your answers too.";
    $("check-outcome").textContent = round.outcome.answers ? round.outcome.sentence : "";
    $("check-questions").replaceChildren(...round.questions.map((asked) => question(asked, round.check)));
    $("check-empty").hidden = round.questions.length > 0;
    $("next-round").hidden = !round.questions.length;
    $("next-round").classList.toggle("primary", !round.outcome.settled);
    $("end-check").classList.toggle("primary", round.outcome.settled);
    $("end-check").href = link({ changes: "" });
    return {
      title: "Blind check",
      start: $("check-questions").querySelector(".grid .picture"),
      memory: () => round,
      renew: () => {},
    };
  };
}

$("next-round").onclick = () => go(changed({ seed: randomSeed() }));

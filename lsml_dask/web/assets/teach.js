// The pairs that are most worth judging.

import { changed, go } from "./address.js";
import { request } from "./api.js";
import { randomSeed } from "./browse.js";
import { card, grid, row } from "./cards.js";
import { $ } from "./dom.js";

// The server leaves out what has been judged, so the same seed would not bring back the questions that were left.
export async function teach(place, kept) {
  const seed = place.get("seed") ?? randomSeed();
  const offer = kept ?? (await request("suggestions", { count: 5, seed, column: place.getAll("column") }));
  const question = ({ query, candidates }) =>
    row(query, offer.metadata[query], grid(candidates.map((id) => card(id, { query, facts: offer.metadata[id] }))));
  return () => {
    history.replaceState(history.state, "", changed({ seed }));
    $("questions").replaceChildren(...offer.suggestions.map(question));
    $("teach-empty").hidden = offer.suggestions.length > 0;
    return {
      title: "Teach",
      start: $("questions").querySelector(".grid .picture"),
      keep: () => offer,
      renew: () => {},
    };
  };
}

$("more").onclick = () => go(changed({ seed: randomSeed() }));

// The pairs that are most worth judging.

import { changed, go } from "./address.js";
import { request } from "./api.js";
import { card, grid, row } from "./cards.js";
import { $, randomSeed } from "./dom.js";
import { status } from "./status.js";

const showAbout = () => ($("teach-about").textContent = status.about);

// The server leaves out what has been judged, so the same seed would not bring back the questions that were left.
export async function teach(place, memory) {
  const seed = place.get("seed") ?? randomSeed();
  const { suggestions } = memory ?? (await request("suggestions", { count: 5, seed }));
  const question = ({ query, candidates }) => row(query, grid(candidates.map((id) => card(id, { query }))));
  return () => {
    history.replaceState(history.state, "", changed({ seed }));
    $("questions").replaceChildren(...suggestions.map(question));
    $("teach-empty").hidden = suggestions.length > 0;
    showAbout();
    return {
      title: "Teach",
      start: $("questions").querySelector(".grid .picture"),
      memory: () => ({ suggestions }),
      renew: showAbout,
    };
  };
}

$("more").onclick = () => go(changed({ seed: randomSeed() }));

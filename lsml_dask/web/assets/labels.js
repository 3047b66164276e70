// Labelling any item: the tag on its tile, the dialog that asks for a name, and the names to pick from.

import { request } from "./api.js";
import { $, element, on } from "./dom.js";
import { labelOf, lookUp, say } from "./marks.js";
import { waiting } from "./outbox.js";
import { picture } from "./pictures.js";
import { status } from "./status.js";
import { stored } from "./stored.js";

const CHOICES = 8;

let ofGeneration = { stamp: null, names: [] }; // those from files and words, which are in no entry
let finishAsking = null;

// Lists the names of all kinds, starting with the one that was used last.
function knownNames() {
  const used = [...stored.values(), ...waiting().filter(({ view }) => view === status.view)].map(({ label }) => label);
  return [...new Set([...used.reverse(), ...ofGeneration.names].filter(Boolean))];
}

// A name that differs from a known one only by letter case would start a second kind.
export function spelt(typed) {
  const name = typed.trim().normalize();
  const known = knownNames();
  return known.includes(name) ? name : (known.find((other) => other.toLowerCase() === name.toLowerCase()) ?? name);
}

function offerNames() {
  const names = knownNames();
  const offered = [...$("kind-names").children].map((option) => option.value);
  const sorted = names.toSorted((a, b) => a.localeCompare(b));
  if (String(offered) !== String(sorted)) $("kind-names").replaceChildren(...sorted.map((name) => new Option(name)));
  return names;
}

export async function fetchKinds() {
  const { stamp } = status;
  const { kinds } = await request("kinds");
  ofGeneration = { stamp, names: kinds.map(({ name }) => name) };
  offerNames();
  return kinds;
}

function offerChoices() {
  const choices = offerNames()
    .slice(0, CHOICES)
    .map((name) => element("button", { type: "button", onclick: () => finishAsking(name) }, name));
  $("labelling-choices").replaceChildren(...choices);
}

// Asks for an item's label and stores it, with `more` in the entry. Resolves to false if the user calls it off.
export function askLabel(id, { suggested = labelOf(id), more = {} } = {}) {
  $("labelling-id").textContent = id;
  $("labelling-text").value = suggested ?? "";
  $("labelling-clear").hidden = labelOf(id) === null;
  $("labelling-picture").replaceChildren(picture(id));
  offerChoices();
  $("labelling").showModal();
  $("labelling-text").select();
  if (ofGeneration.stamp !== status.stamp && status.taught.labels) fetchKinds().then(offerChoices, () => {});
  return new Promise((resolve) => {
    finishAsking = (label) => {
      finishAsking = null;
      $("labelling").close();
      if (label !== undefined) say([{ id, label, ...more }]);
      resolve(label !== undefined);
    };
  });
}

export function showTag(tile) {
  const { id } = tile.dataset;
  const { value, isSaved } = lookUp({ id });
  const tag = tile.querySelector(".tag");
  tag.toggleAttribute("data-label", value !== null);
  tag.dataset.saved = isSaved;
  tag.querySelector("span").textContent = value ?? "";
  tag.ariaLabel = value === null ? `Label: ${id}` : `${value}, the label of ${id}`;
}

for (const name of ["outbox", "stored"]) {
  on(name, () => {
    document.querySelectorAll(".card").forEach(showTag);
    offerNames();
  });
}
$("labelling-form").onsubmit = (event) => {
  event.preventDefault();
  finishAsking(spelt($("labelling-text").value));
};
$("labelling-clear").onclick = () => finishAsking(null);
$("labelling-cancel").onclick = () => finishAsking();
$("labelling").onclose = () => $("labelling").open || finishAsking?.();
on("address", () => finishAsking?.());

// The lists to review in pictures: what is predicted for a kind, labels in doubt, odd items, and copies.

import { changed, go, link } from "./address.js";
import { request } from "./api.js";
import { card, grid, row } from "./cards.js";
import { $, count, element, linkButton, percent, randomSeed } from "./dom.js";
import { askLabel, fetchKinds } from "./labels.js";
import { labelOf, lookUp, markOn, say } from "./marks.js";
import { offsetOf, pastTheEnd } from "./pager.js";
import { status } from "./status.js";

const ITEMS = 28;
const LIKELY = 0.5; // the doubt from which the other kind is worth naming
const COPY_GROUPS = 12;
const MOST_COPIES = 40; // that are shown of one group

const button = (text, onclick, className = "") => element("button", { className, onclick }, text);
const nextRound = () => button("Next", () => go(changed({ round: randomSeed() })), "primary");
const firstTile = () => $("kind-items").querySelector(".card:has(.verdict) .picture");
const nameSomeFirst = () => ["No kind has a name yet.", linkButton("Name some", link({ kinds: "" }))];

// ✓ gives the item the label that it is predicted to have, and ✕ asks for another.
function choiceOnGuess({ id, label }) {
  const read = () => {
    const { value, isSaved } = lookUp({ id });
    return { value: value === null ? null : value === label, isSaved };
  };
  const decide = (isRight) => (isRight === false ? askLabel(id) : say([{ id, label: isRight ? label : null }]));
  return { names: { yes: `It is ${label}`, no: "It is something else" }, read, decide };
}

// ✓ keeps the given label, and ✕ asks for another. Either takes the item off later lists of doubts.
function choiceOnDoubt({ id, given, label }) {
  const read = () => {
    const { entry, value, isSaved } = lookUp({ id });
    return { value: entry?.checked ? value === given : null, isSaved };
  };
  const decide = (isRight) => {
    if (isRight === false) return askLabel(id, { suggested: label, more: { checked: true } });
    say([{ id, label: given, checked: isRight === true }]);
  };
  return { names: { yes: `It is ${given}`, no: "It is something else" }, read, decide };
}

function acceptRest(guesses) {
  const rest = guesses.filter(({ id }) => labelOf(id) === null);
  if (rest.length) say(rest.map(({ id, label }) => ({ id, label })));
}

export async function review(place, memory) {
  const kinds = await fetchKinds();
  const title = "Review a kind";
  if (!kinds.length) return { title, help: "", content: () => [], reason: nameSomeFirst() };
  const chosen = (kinds.find(({ name }) => name === place.get("kind")) ?? kinds[0]).name;
  const isSurestFirst = place.has("surest");
  const order = isSurestFirst ? "surest" : "least sure";
  const asked = { label: chosen, count: ITEMS, surest_first: isSurestFirst };
  const { items } = memory ?? (await request("predicted", asked));
  const tile = (guess) => card(guess.id, { choice: choiceOnGuess(guess), notes: [`${percent(guess.confidence)} sure`] });
  return {
    title: `Are these ${chosen}?`,
    help: `They are predicted to be, with the ${order} first. ✓ accepts one, and ✕ corrects it.`,
    kinds,
    chosen,
    content: () => [grid(items.map(tile))],
    reason: items.length ? null : [`No item without a label is predicted to be ${chosen}.`],
    actions: items.length ? [nextRound(), button("Accept all the rest", () => acceptRest(items))] : [],
    start: firstTile,
    memory: () => ({ items }),
  };
}

export async function doubts(place, memory) {
  const { items } = memory ?? (await request("doubted", { count: ITEMS }));
  const tile = (item) => {
    const hasRival = item.doubt >= LIKELY && item.label !== item.given;
    const verdict = hasRival ? `Looks like ${item.label}` : `${percent(item.doubt)} doubt`;
    return card(item.id, { choice: choiceOnDoubt(item), notes: [`Is it ${item.given}?`, verdict] });
  };
  const whyEmpty = status.labels || status.taught.labels ? ["No label is in doubt."] : nameSomeFirst();
  return {
    title: "Labels in doubt",
    help: "Each label is judged by all the others, and the most doubtful come first. ✓ keeps one, and ✕ corrects it.",
    content: () => [grid(items.map(tile))],
    reason: items.length ? null : whyEmpty,
    actions: items.length ? [nextRound()] : [],
    start: firstTile,
    memory: () => ({ items }),
  };
}

export async function oddest() {
  const { items } = await request("oddest", { count: 2 * ITEMS });
  return {
    title: "The oddest items",
    help: "These are the farthest from all others: rare kinds, bad scans, and things that do not belong.",
    content: () => [grid(items.map(({ id }) => card(id)))],
    reason: items.length ? null : ["There are too few items to call any of them odd."],
  };
}

function copiesRow([original, ...others]) {
  const tiles = others.slice(0, MOST_COPIES).map((id) => {
    const choice = { ...markOn(original, id), names: { no: "Not a copy" } };
    return card(id, { beside: original, choice });
  });
  const toAll = linkButton(`All ${count(others.length + 1, "item")}`, link({ where: `duplicate=${original}` }));
  return row(original, grid(others.length > MOST_COPIES ? [...tiles, toAll] : tiles));
}

export async function copies(place, memory) {
  const offset = offsetOf(place);
  const found = memory ?? (await request("copies", { offset, limit: COPY_GROUPS }));
  const whyEmpty = found.total ? pastTheEnd(COPY_GROUPS, found.total) : ["No item is a copy of another."];
  return {
    title: found.total ? `${count(found.total, "group")} of copies` : "Copies",
    help: "✕ parts one from the first of its group, for good. It is stored as a mark that the two are not similar.",
    content: () => found.groups.map(copiesRow),
    reason: found.groups.length ? null : whyEmpty,
    pages: [offset, COPY_GROUPS, found.total],
    start: firstTile,
    memory: () => found,
  };
}

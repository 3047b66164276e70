// Groups of pictures to name, each around the item that is most worth naming.

import { go, link } from "./address.js";
import { request } from "./api.js";
import { card, grid } from "./cards.js";
import { $, count, element, on, onSubmit, randomSeed, setText } from "./dom.js";
import { fetchKinds, spelt } from "./labels.js";
import { labelOf, say } from "./marks.js";
import { tabShelf } from "./shelves.js";
import { status } from "./status.js";

const GROUPS = 10;
const FROM_WORDS = 24;
const MOST_SKIPPED = 60; // which an address must be able to hold

const skippedKey = () => `lsml:skipped:${status.store}:${status.view}`;
const skipped = () => tabShelf.get(skippedKey()) ?? [];
const redraws = new WeakMap(); // by a group's element: what brings its button and its note up to date

// Each group is {ids, name, note, unticked}. The first id is the item that it was formed around.
async function offeredGroups() {
  const { groups } = await request("groups", { count: GROUPS, skip: skipped() });
  if (!groups.length && skipped().length) {
    tabShelf.remove(skippedKey());
    return offeredGroups();
  }
  return groups.map(({ id, members, label }) => ({
    ids: [id, ...members],
    name: label ?? "",
    note: label === null ? "" : "This name is a guess.",
    unticked: [],
  }));
}

async function groupFromWords(text) {
  const { after, hints } = await request("search", { text, k: 200 });
  const ids = after.map(({ id }) => id).filter((id) => labelOf(id) === null);
  const note = ["A model chose these for the words. Nothing is labelled until you name them.", ...hints].join(" ");
  return ids.length ? [{ ids: ids.slice(0, FROM_WORDS), name: text, note, unticked: [] }] : [];
}

const ticked = (group) => group.ids.filter((id) => !group.unticked.includes(id));

function memberTile(id, group, redraw) {
  const choice = {
    names: { yes: "Belongs to this kind" },
    read: () => ({ value: !group.unticked.includes(id) }),
    decide: (belongs) => {
      group.unticked = group.unticked.filter((other) => other !== id);
      if (!belongs) group.unticked.push(id);
      redraw();
    },
  };
  return card(id, { choice });
}

// Labels the ticked members. One that was unticked after the group had been named loses that label.
function name(group) {
  const label = spelt(group.name);
  const dropped = group.unticked.filter((id) => group.named && labelOf(id) === group.named);
  const labels = [...ticked(group).map((id) => ({ id, label })), ...dropped.map((id) => ({ id, label: null }))];
  group.named = label;
  if (labels.length) say(labels);
}

function groupElement(group, at) {
  const input = element("input", {
    id: `group-name:${at}`,
    value: group.name,
    placeholder: "Name this kind",
    ariaLabel: `Name of group ${at + 1}`,
    autocomplete: "off",
    maxLength: 500,
    pattern: ".*\\S.*",
    required: true,
    oninput: () => (group.name = input.value),
    onfocus: () => input.select(),
    onkeydown: (event) => !(event.repeat && event.key === "Enter"), // held down, it would accept every guess
  });
  input.setAttribute("list", "kind-names");
  const button = element("button");
  const note = element("span", { className: "quiet", role: "status" });
  const form = element("form", {}, input, button, note);
  const redraw = () => {
    const named = group.ids.filter((id) => group.named && labelOf(id) === group.named).length;
    button.textContent = `Name these ${ticked(group).length}`;
    button.classList.toggle("primary", !named);
    setText(note, named ? `${count(named, "item")} labelled ${group.named}.` : group.note);
  };
  const tiles = group.ids.map((id) => memberTile(id, group, redraw));
  tiles[0].classList.add("asked");
  const node = element("div", { className: "group", role: "group", ariaLabel: `Group ${at + 1}` }, form, grid(tiles));
  onSubmit(form, () => {
    name(group);
    (node.nextElementSibling?.querySelector("input") ?? $("kinds-actions").firstChild).focus({ preventScroll: true });
    (node.nextElementSibling ?? $("kinds-actions")).scrollIntoView({ block: "nearest" });
  });
  redraws.set(node, redraw);
  redraw();
  return node;
}

function nextRound(shown) {
  const unnamed = shown.map(({ ids }) => ids[0]).filter((id) => labelOf(id) === null);
  tabShelf.set(skippedKey(), [...skipped(), ...unnamed].slice(-MOST_SKIPPED));
  go(link({ kinds: "", round: randomSeed() }));
}

export async function groups(place, memory) {
  const words = place.get("words");
  const [shown, kinds] = await Promise.all([memory ?? (words ? groupFromWords(words) : offeredGroups()), fetchKinds()]);
  const more = element("button", { className: "primary", onclick: () => nextRound(shown) }, "More groups");
  return {
    title: "Name the kinds",
    help: "Untick the pictures that do not belong, and name the rest. Skip any group that is no kind of yours.",
    kinds,
    content: () => shown.map(groupElement),
    reason: shown.length ? null : ["There is nothing left to name."],
    actions: shown.length ? [more] : [],
    memory: () => shown,
  };
}

for (const event of ["outbox", "stored"]) {
  on(event, () => document.querySelectorAll(".group").forEach((node) => redraws.get(node)()));
}

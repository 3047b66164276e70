// Every stored mark and label, newest first. One that is taken back keeps its tile until the next visit.

import { changed, go, place } from "./address.js";
import { busy, request, url } from "./api.js";
import { card, grid, row } from "./cards.js";
import { $, count, element, linkButton, number, on, onTyped, setOptions, showReason } from "./dom.js";
import { lookUp, markOn, say } from "./marks.js";
import { clear, complain, notify } from "./notices.js";
import { flush } from "./outbox.js";
import { offsetOf, pastTheEnd, showPager } from "./pager.js";
import { refresh, status } from "./status.js";
import { isLabel, stored, sync, valueOf } from "./stored.js";

const PAGE = 60;
const when = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

const stands = (entry) => valueOf(entry) !== null;
const voiceValues = (entry) => entry.voices.map((voice) => voice.similar ?? voice.label);
const curatorsOf = (entry) => [...entry.voices.map(({ by }) => by), ...(stands(entry) ? [entry.by] : [])];

const SELECTIONS = {
  "": stands,
  similar: ({ similar }) => similar === true,
  dissimilar: ({ similar }) => similar === false,
  labels: (entry) => isLabel(entry) && stands(entry),
  new: ({ learned }) => !learned,
  disputed: (entry) => new Set(voiceValues(entry)).size > 1,
};
const countOf = (selection) => [...stored.values()].filter(SELECTIONS[selection]).length;

const showText = onTyped($("judgements-find"), (q) =>
  go(changed({ q: q || null, offset: null }), { replace: place().has("q") }),
);

function showCounts() {
  const [similar, dissimilar, labels, unlearned, disputed] = ["similar", "dissimilar", "labels", "new", "disputed"].map(
    countOf,
  );
  const pairs = similar + dissimilar;
  const sentences = [
    pairs && `${count(pairs, "pair")}: ${number(similar)} similar, ${number(dissimilar)} not similar.`,
    labels && `${count(labels, "label")}.`,
    stored.size && `Not yet learned: ${number(unlearned)}.`,
    disputed && `People disagree on ${number(disputed)}.`,
  ];
  $("judgements-count").textContent = sentences.filter(Boolean).join(" ");
  Object.assign($("download-pairs"), { hidden: !pairs, href: url("judgements.csv") });
  Object.assign($("download-labels"), { hidden: !labels, href: url("labels.csv") });
}

function showCurators(chosen) {
  const names = new Set([...[...stored.values()].flatMap(curatorsOf), chosen].filter(Boolean));
  setOptions($("judgements-by"), [["", "Everyone"], ...[...names].sort().map((name) => [name, name])], chosen);
  $("judgements-by").hidden = !names.size;
  $("take-back").hidden = !chosen;
  $("take-back").textContent = `Take back all by ${chosen}`;
}

function notesOn(entry) {
  const made = [entry.by, when.format(1000 * entry.time)].filter(Boolean).join(", ");
  if (!SELECTIONS.disputed(entry)) return [made];
  const said = voiceValues(entry).map((value) => (value === true ? "✓" : value || "✕"));
  return [made, ...entry.voices.map(({ by }, at) => `${by || "No name"}: ${said[at]}`)];
}

function choiceOn(entry) {
  if (!isLabel(entry)) {
    const mark = markOn(entry.a, entry.b);
    return { ...mark, names: { ...mark.names, clear: "Take back" } };
  }
  const { id } = entry;
  return {
    names: { clear: "Take back" },
    read: () => ({ value: lookUp({ id }).value === null ? null : true }),
    decide: (value) => value === null && say([{ id, label: null }]),
  };
}

// Marks are grouped by their query, and labels by their name.
const grouped = (entries) => [...Map.groupBy(entries, ({ a, label }) => JSON.stringify([a, label])).values()];

function rowOf(entries) {
  const [first] = entries;
  const tiles = entries.map((entry) =>
    card(entry.id ?? entry.b, { beside: entry.a, choice: choiceOn(entry), notes: notesOn(entry) }),
  );
  if (!isLabel(first)) return row(first.a, grid(tiles));
  const name = element("p", { className: "kind-name" }, first.label ?? "Labels that were taken back");
  return element("div", { className: "row", role: "group", ariaLabel: name.textContent }, name, grid(tiles));
}

function whyEmpty(total) {
  if (total) return pastTheEnd(PAGE, total);
  if (!countOf("")) return ["There are none yet. Mark some results ✓ or ✕ in Search or Teach, or name some Kinds."];
  return ["No judgement matches.", linkButton("Show all", changed({ q: null, kind: null, by: null, offset: null }))];
}

export async function judgements(place) {
  await sync();
  const text = place.get("q") ?? "";
  const selection = Object.hasOwn(SELECTIONS, place.get("kind")) ? place.get("kind") : "";
  const curator = place.get("by") ?? "";
  const offset = offsetOf(place);
  const hasText = ({ a, b, id, label }) => [a, b, id, label].join("\n").toLowerCase().includes(text.trim().toLowerCase());
  const chosen = [...stored.values()]
    .filter((entry) => SELECTIONS[selection](entry) && hasText(entry))
    .filter((entry) => !curator || curatorsOf(entry).includes(curator))
    .reverse()
    .sort((one, other) => other.batch - one.batch);
  const page = grouped(chosen)
    .flat()
    .slice(offset, offset + PAGE);
  return () => {
    showText(text);
    showCounts();
    showCurators(curator);
    $("judgements-kind").value = selection;
    $("judged").replaceChildren(...grouped(page).map(rowOf));
    showReason($("judgements-empty"), page.length ? null : whyEmpty(chosen.length));
    showPager(offset, PAGE, chosen.length);
    return { title: "Judgements", renew: showCounts };
  };
}

// `body` says whose work, or which token, the server is to undo.
async function undoOnServer(body) {
  await flush();
  const answer = await request("undo", {}, { body });
  await refresh();
  return answer;
}

async function takeBack(by) {
  const { undone, token } = await undoOnServer({ by });
  const { view } = status;
  go(changed({ by: null, offset: null }), { replace: true });
  const restore = async () => {
    await undoOnServer({ token });
    clear("take-back");
    if (place().has("judgements")) go(changed({}), { replace: true });
  };
  const action = element("button", { onclick: () => busy(restore()).catch(complain) }, "Put them back");
  notify("take-back", `Took back ${count(undone, "judgement")} by ${by}.`, { action, isTrue: () => status.view === view });
}

on("stored", () => $("judgements-view").hidden || showCounts());
$("judgements-kind").onchange = () => go(changed({ kind: $("judgements-kind").value || null, offset: null }));
$("judgements-by").onchange = () => go(changed({ by: $("judgements-by").value || null, offset: null }));
$("take-back").onclick = (event) => event.detail <= 1 && busy(takeBack(place().get("by"))).catch(complain);

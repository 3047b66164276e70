// Starting a run, its progress, and how it ended. A run has a name, so its end is told however soon it comes.

import { link, place } from "./address.js";
import { busy, request } from "./api.js";
import { $, linkButton, on } from "./dom.js";
import { clear, complain, notify } from "./notices.js";
import { flush, waiting } from "./outbox.js";
import { browserShelf } from "./shelves.js";
import { refresh, status } from "./status.js";

const STAGES = {
  survey: "looking through the source",
  ingest: "reading new items",
  metadata: "reading the metadata",
  features: "preparing the features",
  graph: "finding neighbours",
  learn: "learning",
  place: "placing new items",
  publish: "saving",
  gc: "removing old generations",
};
const seenKey = () => `lsml:seen:${status.store}:${status.view}`;

let told = "";
let isStarting = false;

// Notes that the last run's end has been read, and need not be told again after a reload.
const markSeen = () => browserShelf.set(seenKey(), status.reindex.run);

// What a run said holds until the generation changes, and "Nothing is new" until something is.
function isEndTrue({ run, state, generation, stamp }) {
  if (status.reindex.run !== run || status.stamp !== stamp) return false;
  return state === "failed" || generation !== null || !status.unlearned;
}

function tellEnd(end) {
  const { state, message, generation, warnings } = end;
  const options = { details: warnings, isTrue: () => isEndTrue(end), onDismiss: markSeen };
  if (!isEndTrue(end)) return;
  if (state === "failed") return notify("reindex", `The re-index failed. ${message}`, { ...options, kind: "error" });
  const offersChanges = generation !== null && !place().has("changes");
  const action = offersChanges ? linkButton("See what changed", link({ changes: "" })) : "";
  notify("reindex", message, { ...options, action });
}

function showProgress({ stage, done, total }) {
  const stages = Object.keys(STAGES);
  if (stage in STAGES) $("progress").value = (stages.indexOf(stage) + (total ? done / total : 1)) / stages.length;
  else if (!stage) $("progress").value = 0;
  notify("running", `Re-indexing: ${STAGES[stage] ?? (stage || "starting")}… You can go on marking.`);
}

on("status", (earlier) => {
  const { run, state } = status.reindex;
  const isRunning = state === "running";
  for (const button of [$("reindex"), $("rollback")]) button.ariaDisabled = isRunning;
  $("reindex").classList.toggle("primary", status.unlearned && !isRunning);
  $("progress").hidden = !isRunning;
  if (isRunning) return showProgress(status.reindex);
  clear("running");
  if (state === "idle" && earlier.reindex?.state === "running" && earlier.view === status.view) {
    const { stamp } = status;
    const isTrue = () => status.stamp === stamp && status.reindex.state === "idle";
    notify("reindex", "The server stopped during the re-index. Run it again.", { kind: "error", isTrue });
  } else if (run && run !== told && run !== browserShelf.get(seenKey())) {
    told = run;
    clear("reindex");
    tellEnd(status.reindex);
  }
});

// Changes says all that the notice did.
on("address", () => {
  if (!place().has("changes") || status.reindex?.state !== "done") return;
  markSeen();
  clear("reindex");
});

async function start(path, body) {
  await flush();
  if (waiting().length) {
    return complain(new Error("Some marks are not saved yet, so a re-index would miss them."), () => waiting().length);
  }
  try {
    await request(path, {}, { body });
  } catch (error) {
    if (error.status !== 409) throw error;
    complain(error, () => status.busy && status.reindex.state !== "running"); // a run of this view has its own notice
  }
  await refresh();
}

// `path` is the route that starts it. A second click meanwhile does nothing.
export async function startRun(path, body) {
  if (isStarting || status.reindex?.state === "running") return;
  isStarting = true;
  await busy(start(path, body)).catch(complain);
  isStarting = false;
}

$("reindex").onclick = (event) => event.detail <= 1 && startRun("reindex", {});

// Starting a re-index, its progress, and how it ended. A run has a name, so its end is told however soon it comes.

import { link, place } from "./address.js";
import { busy, request } from "./api.js";
import { $, element, on } from "./dom.js";
import { clear, complain, notify } from "./notices.js";
import { flush, waiting } from "./outbox.js";
import { browserShelf } from "./shelves.js";
import { refresh, status } from "./status.js";

const STAGES = {
  survey: "looking through the source",
  ingest: "reading new items",
  features: "preparing the features",
  graph: "finding neighbours",
  learn: "learning",
  place: "placing new items",
  publish: "saving",
};
const seenKey = () => `lsml:seen:${status.store}:${status.view}`;

let told = "";

// Its end has been read, and need not be told again after a reload.
export function forgetRun() {
  if (status.reindex.state === "running") return;
  browserShelf.set(seenKey(), status.reindex.run);
  clear("reindex");
}

async function tellEnd({ run, state, message, generation }) {
  if (state === "failed") {
    return notify("reindex", `The re-index failed. ${message}`, {
      kind: "error",
      onDismiss: forgetRun,
    });
  }
  if (generation === null) return notify("reindex", message, { onDismiss: forgetRun });
  if (generation !== status.generation) return;
  const action = element("a", { className: "button primary", href: link({ changes: "" }) }, "See what changed");
  notify("reindex", message, { action, onDismiss: forgetRun });
  const { summary } = await request("changes", { count: 1 });
  if (told === run && action.isConnected) notify("reindex", `${message} ${summary}`);
}

on("status", (earlier) => {
  const { run, state, stage, done, total } = status.reindex;
  const [isRunning, stages] = [state === "running", Object.keys(STAGES)];
  $("reindex").ariaDisabled = isRunning;
  $("reindex").classList.toggle("primary", status.unlearned && !isRunning);
  $("progress").hidden = !isRunning;
  if (isRunning) {
    $("progress").value = (stages.indexOf(stage) + (total ? done / total : 1)) / stages.length;
    clear("reindex");
    return notify("running", `Re-indexing: ${STAGES[stage] ?? (stage || "starting")}… You can go on marking.`);
  }
  clear("running");
  if (state === "idle" && earlier.reindex?.state === "running") {
    notify("reindex", "The server stopped during the re-index. Press Re-index to run it again.", { kind: "error" });
  } else if (run && run !== told && run !== browserShelf.get(seenKey())) {
    told = run;
    clear("reindex");
    tellEnd(status.reindex).catch(complain);
  }
});

on("shown", () => place().has("changes") && status.reindex?.state === "done" && forgetRun());

async function start() {
  await flush();
  if (waiting().length) throw new Error("Some marks are not saved yet, so a re-index would miss them.");
  clear("rollback");
  await request("reindex", {}, { body: {} });
  await refresh();
}

$("reindex").onclick = () => status.reindex?.state === "running" || busy(start()).catch(complain);

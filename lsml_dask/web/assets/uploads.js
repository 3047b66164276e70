// Images to search with. The address names each, and they last as long as the page.

import { go, link } from "./address.js";
import { busy } from "./api.js";
import { $, uniqueName } from "./dom.js";
import { complain } from "./notices.js";

const MOST_MEBIBYTES = 32; // that the server takes
const files = new Map();

export const uploadOf = (place) => files.get(place.get("upload"));

// Copies a file into memory. A browser reads one anew for each request, and reports a failure as the network's.
async function copyOf(file) {
  if (file.size > MOST_MEBIBYTES << 20) {
    throw new Error(`${file.name} is too large. An upload may be at most ${MOST_MEBIBYTES} MiB.`);
  }
  const content = await file.arrayBuffer().catch(() => null);
  if (!content?.byteLength) {
    throw new Error(`${file.name} cannot be read: it is a folder, is empty, or has moved. Choose one image file.`);
  }
  return new File([content], file.name);
}

async function searchWith(file) {
  if (!file) return;
  try {
    const upload = uniqueName().slice(0, 6);
    files.set(upload, await busy(copyOf(file)));
    go(link({ upload }));
  } catch (error) {
    complain(error);
  }
  $("file").value = "";
}

$("choose-file").onclick = () => $("file").click();
$("file").onchange = () => searchWith($("file").files[0]);
addEventListener("paste", ({ target, clipboardData }) => {
  // A spreadsheet or a document puts a picture of the copied text on the clipboard too.
  const isText = target.matches?.("input") && (target !== $("find-text") || clipboardData.getData("text/plain"));
  if (!isText) searchWith(clipboardData.files[0]);
});
for (const name of ["dragover", "drop"]) {
  addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (name === "drop") searchWith(event.dataTransfer.files[0]);
  });
}

// Images to search with. The address names each, and they last as long as the page.

import { go, link } from "./address.js";
import { $ } from "./dom.js";

const files = new Map();

export const uploadOf = (place) => files.get(place.get("upload"));

function searchWith(file) {
  if (!file) return;
  const upload = crypto.randomUUID().slice(0, 8);
  files.set(upload, file);
  go(link({ upload }));
  $("file").value = "";
}

$("choose-file").onclick = () => $("file").click();
$("file").onchange = () => searchWith($("file").files[0]);
addEventListener("paste", (event) => searchWith(event.clipboardData.files[0]));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  searchWith(event.dataTransfer.files[0]);
});

// The name that this browser puts on its marks and labels. It tells a team's work apart, and proves nothing.

import { $, onSubmit } from "./dom.js";
import { closeMenu } from "./menus.js";
import { browserShelf } from "./shelves.js";

const KEY = "lsml:curator";

export const curator = () => $("curator").value.trim();

function show() {
  $("curator-shown").textContent = curator();
  $("curator-menu").querySelector("summary").ariaLabel = `Your name: ${curator() || "not given"}`;
}

function load() {
  $("curator").value = browserShelf.get(KEY) ?? "";
  show();
}

$("curator").oninput = () => {
  browserShelf.set(KEY, curator());
  show();
};
$("curator-menu").ontoggle = () => {
  if ($("curator-menu").open) $("curator").focus();
};
onSubmit($("curator-form"), () => closeMenu($("curator-menu")));
addEventListener("storage", ({ key }) => {
  if (key === KEY) load();
});
load();

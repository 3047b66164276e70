// Menus that drop down from a <details>. Escape closes one, and so does going anywhere else.

export function closeMenu(menu) {
  if (menu.contains(document.activeElement)) menu.querySelector("summary").focus();
  menu.open = false;
}

for (const menu of document.querySelectorAll(".menu")) {
  menu.addEventListener("keydown", (event) => {
    if (event.key === "Escape") closeMenu(menu);
  });
  for (const name of ["pointerdown", "focusin"]) {
    addEventListener(name, (event) => {
      if (!menu.contains(event.target)) menu.open = false;
    });
  }
}

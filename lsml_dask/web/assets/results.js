// A grid of results that can take a new ranking without moving what the user is about to click.

import { focusCard } from "./cards.js";
import { emit } from "./dom.js";

export class Results {
  #vacated = new Map(); // the slot that each rejected result gave up

  // `make(id)` gives a tile, `isOut(id)` says whether a result was rejected, and `groupOf(id)` is its group or null.
  constructor(grid, make, isOut = () => false, groupOf = () => null) {
    Object.assign(this, { grid, make, isOut, groupOf });
    grid.replaceChildren();
  }

  get ids() {
    return [...this.grid.children].map((node) => node.dataset.id);
  }

  shows(ids) {
    return JSON.stringify(this.ids) === JSON.stringify(ids);
  }

  sort(ids) {
    this.#vacated.clear();
    this.#fill(ids);
  }

  // Takes a new ranking, but tiles on or above the screen stay.
  // A rejected one gives its slot to the best of the rest, and the others follow.
  hold(ranked) {
    const seen = this.ids.slice(0, this.#countSeen());
    for (const [id, slot] of this.#vacated) {
      if (this.isOut(id)) continue;
      if (slot < seen.length && !seen.includes(id)) seen[slot] = id;
      this.#vacated.delete(id);
    }
    const staying = seen.filter((id) => !this.isOut(id));
    const groups = new Set(staying.map(this.groupOf).filter((group) => group !== null));
    const rest = ranked.filter((id) => !seen.includes(id) && !this.isOut(id) && !groups.has(this.groupOf(id)));
    const held = seen.map((id, slot) => {
      if (!this.isOut(id) || !rest.length) return id;
      this.#vacated.set(id, slot);
      return rest.shift();
    });
    this.#fill([...held, ...rest].slice(0, Math.max(ranked.length, held.length)));
  }

  // Counts the tiles up to the last that is on the screen, or that the next key press would reach.
  #countSeen() {
    const tiles = [...this.grid.children];
    const focused = tiles.findIndex((node) => node.contains(document.activeElement));
    return Math.max(
      tiles.findLastIndex((node) => node.getBoundingClientRect().top < innerHeight) + 1,
      focused < 0 ? 0 : focused + 2,
    );
  }

  // Shows these ids in this order. A tile that keeps its slot is not touched, or a click on it that is half done
  // would be lost.
  #fill(ids) {
    const tiles = [...this.grid.children];
    const focused = tiles.findIndex((node) => node.contains(document.activeElement));
    const nodes = ids.map((id) => tiles.find((node) => node.dataset.id === id) ?? this.make(id));
    for (const node of tiles) if (!nodes.includes(node)) node.remove();
    nodes.forEach((node, slot) => {
      if (this.grid.children[slot] === node) return;
      node.classList.toggle("moved", tiles.length > 0);
      this.grid.insertBefore(node, this.grid.children[slot] ?? null);
    });
    if (focused >= 0 && !this.grid.contains(document.activeElement)) {
      focusCard(nodes[focused] ?? nodes.at(-1), { preventScroll: true });
    }
    emit("shown");
  }
}

// Pictures are fetched as they come into view, and only a few at once. A browser makes six requests at a time, and a
// mark must never wait behind pictures.

import { request } from "./api.js";
import { element, on } from "./dom.js";
import { clear, notify } from "./notices.js";
import { status } from "./status.js";

const AT_ONCE = 4;
const RETRY_SECONDS = 3;
const COPY = "img[data-state=copy]";
const AMISS = `${COPY}, img[data-state=failed]`;
const amiss = () => [...document.querySelectorAll(AMISS)];
const orders = new WeakMap(); // by image: what to ask the server for
const watched = new Set();
const queue = [];
let running = 0;

const observer = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => enqueue(entry.target)),
  { rootMargin: "800px" },
);

function image(alt, order) {
  const node = element("img", { alt, draggable: false });
  node.dataset.state = "waiting";
  orders.set(node, order);
  watched.add(node);
  observer.observe(node);
  return node;
}

const textTile = (id) => element("span", { className: "text-tile" }, id);

export const picture = (id, side) => (status.pictures ? image(id, { id, side }) : textTile(id));
export const preview = (file, side) => image(file.name, { file, side });

function unwatch(node) {
  watched.delete(node);
  observer.unobserve(node);
}

function enqueue(node) {
  unwatch(node);
  if (!queue.includes(node)) queue[node.closest("dialog") ? "unshift" : "push"](node);
  work();
}

async function work() {
  if (running === AT_ONCE) return;
  running++;
  while (queue.length) {
    const node = queue.shift();
    if (node.isConnected) await load(node);
  }
  running--;
}

async function load(node) {
  const { id, file, side } = orders.get(node);
  const read = async (response) => [await response.blob(), response.headers.get("Lsml-Unreadable")];
  try {
    const [content, trouble] = await request("image", { id, side, stamp: status.stamp }, { body: file, read });
    node.onload = () => URL.revokeObjectURL(node.src);
    node.src = URL.createObjectURL(content);
    const wasAmiss = node.matches(AMISS);
    if (trouble && !document.querySelector(COPY)) explain(decodeURIComponent(trouble));
    node.dataset.state = trouble ? "copy" : "shown";
    if (wasAmiss && !trouble) amiss().forEach(enqueue);
  } catch (error) {
    if (error.status === 404) node.replaceWith(textTile("No longer in the index"));
    else if (error.status === 400) node.replaceWith(textTile("No picture")); // asking again would not help
    else node.dataset.state = "failed";
  }
}

function explain(trouble) {
  notify(
    "originals",
    `An original cannot be read, so the store's small copy is shown. Is the source mounted? ${trouble}.`,
  );
}

// One is tried now and then. If that comes, so will the others.
setInterval(() => {
  const all = amiss();
  if (!all.length) clear("originals");
  else if (!running && !document.hidden) enqueue(all[Math.floor(Math.random() * all.length)]);
}, 1000 * RETRY_SECONDS);

on("shown", () => [...watched].filter((node) => !node.isConnected).forEach(unwatch));

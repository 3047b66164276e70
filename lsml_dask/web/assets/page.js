// The search page. Ids reach the document only through textContent and attributes, never as markup.

const PAGE = 48;
const STAGES = ["survey", "ingest", "features", "graph", "learn", "publish"];
const $ = (id) => document.getElementById(id);

let status = null;
let upload = null;
let rendering = 0; // an answer that comes after a later question is dropped
let saving = Promise.resolve(); // judgements are sent one at a time, so the store keeps their order
const verdicts = new Map();
const history = [];

async function api(path, body) {
  const json = { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const options = body === undefined ? {} : { method: "POST", ...(body instanceof Blob ? { body } : json) };
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("The server does not answer. Is `lsml serve` still running?");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function notify(text, { error = false } = {}) {
  $("notice").hidden = !text;
  $("notice").classList.toggle("error", error);
  $("notice").textContent = text;
}

const complain = (error) => notify(error.message, { error: true });
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const pairKey = (a, b) => JSON.stringify([a, b].sort());
const searchLink = (id) => `#${new URLSearchParams({ id })}`;

function picture(id) {
  if (!status.pictures) return element("span", { textContent: id });
  const src = `api/image?${new URLSearchParams({ id, generation: status.generation })}`;
  return element("img", { loading: "lazy", alt: id, src });
}

// Cards

function card(id, query = null) {
  const node = $("card").content.firstElementChild.cloneNode(true);
  const link = node.querySelector(".picture");
  link.href = searchLink(id);
  link.append(picture(id));
  node.title = node.querySelector("figcaption").textContent = id;
  if (query === null) {
    node.querySelector(".verdict").remove();
    return node;
  }
  Object.assign(node.dataset, { id, query });
  for (const [name, similar] of [[".yes", true], [".no", false]]) {
    node.querySelector(name).onclick = () => judge(query, id, verdictOf(query, id) === similar ? null : similar);
  }
  return node;
}

const verdictOf = (a, b) => verdicts.get(pairKey(a, b)) ?? null;
const judgeable = () => [...document.querySelectorAll("main > section:not([hidden]) .card[data-id]")];

function showVerdicts() {
  for (const node of judgeable()) {
    const verdict = verdictOf(node.dataset.query, node.dataset.id);
    node.querySelector(".yes").ariaPressed = verdict === true;
    node.querySelector(".no").ariaPressed = verdict === false;
  }
  $("undo").disabled = !history.length;
}

// Judging

function judge(a, b, similar, { undoing = false } = {}) {
  const earlier = { a, b, similar: verdictOf(a, b) };
  if (!undoing) history.push(earlier);
  verdicts.set(pairKey(a, b), similar);
  showVerdicts();
  saving = saving
    .then(() => api("feedback", { judgements: [{ a, b, similar }] }))
    .then(() => Promise.all([refresh(), obey(a)]), (error) => {
      verdicts.set(pairKey(a, b), earlier.similar);
      showVerdicts();
      throw new Error(`That judgement was not saved. ${error.message}`);
    })
    .catch(complain);
}

// A result that left gives its tile to one that came, so nothing else moves under the pointer.
async function obey(query) {
  const shown = () => !$("search").hidden && $("after").dataset.query === query;
  if (!shown()) return;
  const { after } = await api(`search?${new URLSearchParams({ id: query })}`);
  if (!shown()) return;
  const cards = [...$("after").children];
  const come = after.filter(({ id }) => !cards.some((node) => node.dataset.id === id));
  for (const { id, similar } of come) if (similar) verdicts.set(pairKey(query, id), similar);
  const fresh = come.map(({ id }) => card(id, query));
  for (const node of cards.filter((node) => !after.some(({ id }) => id === node.dataset.id))) {
    const [focused, successor] = [node.contains(document.activeElement), fresh.shift()];
    node.replaceWith(...(successor ? [successor] : []));
    if (focused) focus(successor);
  }
  $("after").append(...fresh);
  showVerdicts();
}

function undo() {
  const last = history.pop();
  if (last) judge(last.a, last.b, last.similar, { undoing: true });
}

// Views

async function browse(place) {
  const offset = Number(place.get("offset") ?? 0);
  const shuffled = !place.has("offset") && status.items > PAGE;
  const page = await api(`items?limit=${PAGE}&${shuffled ? `seed=${place.get("seed") ?? 0}` : `offset=${offset}`}`);
  return () => {
    $("items").replaceChildren(...page.items.map((id) => card(id)));
    $("previous").disabled = offset === 0;
    $("next").disabled = offset + PAGE >= page.total;
    $("previous").onclick = () => (location.hash = `offset=${Math.max(0, offset - PAGE)}`);
    $("next").onclick = () => (location.hash = `offset=${shuffled ? 0 : offset + PAGE}`);
  };
}

async function search(place) {
  const found = await (place.has("id") ? api(`search?${new URLSearchParams({ id: place.get("id") })}`) : api("search", upload));
  return () => {
    const uploaded = found.query === null;
    $("query-picture").replaceChildren(uploaded ? element("img", { alt: "", src: URL.createObjectURL(upload) }) : picture(found.query));
    $("query-name").textContent = found.query ?? upload.name;
    $("query-help").textContent = uploaded
      ? "An upload is not in the index, so its results cannot be judged. Open one of them to teach."
      : "Mark what is similar and what is not. A ✕ leaves at once, and every click is saved.";
    $("after").dataset.query = found.query ?? "";
    for (const side of ["before", "after"]) {
      if (!uploaded) for (const { id, similar } of found[side]) verdicts.set(pairKey(found.query, id), similar);
      $(side).replaceChildren(...found[side].map(({ id }) => card(id, found.query)));
    }
  };
}

async function teach() {
  const { suggestions } = await api("suggestions?count=5");
  return () => {
    const rows = suggestions.map(({ query, candidates }) => {
      const row = element("div", { className: "question" });
      row.append(card(query), ...candidates.map((id) => card(id, query)));
      return row;
    });
    $("questions").replaceChildren(...(rows.length ? rows : ["There is nothing left to judge."]));
  };
}

async function render() {
  const place = new URLSearchParams(location.hash.slice(1));
  const searching = place.has("id") || (place.has("upload") && upload);
  const name = place.has("teach") ? "teach" : searching ? "search" : "browse";
  const turn = ++rendering;
  await saving;
  const show = await { browse, search, teach }[name](place);
  if (turn !== rendering) return;
  show();
  for (const section of document.querySelectorAll("main > section")) section.hidden = section.id !== name;
  $("teach-tab").ariaCurrent = name === "teach";
  $("browse-tab").ariaCurrent = name !== "teach";
  showVerdicts();
  $("keys").hidden = !judgeable().length;
  if (name === "teach") focus(judgeable()[0]);
}

function navigate() {
  notify("");
  scrollTo(0, 0);
  render().catch(complain);
}

// Re-indexing

async function refresh() {
  const earlier = status;
  status = await api("status");
  const { state, stage, done, total, message } = status.reindex;
  const facts = [count(status.items, "item"), `generation ${status.generation}`, `method ${status.method}`];
  $("summary").textContent = [...facts, count(status.judgements, "judgement")].join(" · ");
  $("choose-file").hidden = !status.pictures;
  $("reindex").disabled = state === "running";
  $("reindex").classList.toggle("due", status.unlearned);
  $("progress").hidden = state !== "running";
  if (state === "running") {
    $("progress").value = (STAGES.indexOf(stage) + (total ? done / total : 1)) / STAGES.length;
    notify(`Re-indexing: ${stage || "starting"}…`);
  } else if (earlier?.reindex.state === "running") {
    notify([message, ...(state === "done" ? status.notes : [])].join(" "), { error: state === "failed" });
  }
  if (earlier && earlier.generation !== status.generation && $("teach").hidden) await render();
}

async function reindex() {
  await saving;
  status.reindex = await api("reindex", {});
  await refresh();
}

function poll() {
  if (status?.reindex.state === "running" || (!document.hidden && ++poll.ticks % 20 === 0)) refresh().catch(complain);
}
poll.ticks = 0;

// Input

const focus = (node) => node?.querySelector(".picture").focus();

function onKey(event) {
  const key = event.key.toLowerCase();
  if (event.target.matches("input") || event.altKey) return;
  if (event.ctrlKey || event.metaKey) return key === "z" ? undo() : undefined;
  const cards = judgeable();
  const at = cards.indexOf(event.target.closest(".card"));
  if (key === "u") undo();
  else if (key === "arrowright") focus(cards[at + 1]);
  else if (key === "arrowleft") focus(cards[Math.max(at - 1, 0)]);
  else if ((key === "y" || key === "n") && at >= 0) {
    judge(cards[at].dataset.query, cards[at].dataset.id, key === "y");
    if (cards[at + 1]) focus(cards[at + 1]);
    else if (!$("teach").hidden) $("more").focus();
  }
}

function searchFile(file) {
  if (!file) return;
  upload = file;
  location.hash = `upload=${Date.now()}`;
  $("file").value = "";
}

$("undo").onclick = undo;
$("reindex").onclick = () => reindex().catch(complain);
$("more").onclick = navigate;
$("shuffle").onclick = () => (location.hash = `seed=${Math.floor(Math.random() * 1e9)}`);
$("choose-file").onclick = () => $("file").click();
$("file").onchange = () => searchFile($("file").files[0]);
$("find").onsubmit = (event) => {
  event.preventDefault();
  location.hash = searchLink($("find-id").value);
};
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  searchFile(event.dataTransfer.files[0]);
});
addEventListener("keydown", onKey);
addEventListener("hashchange", navigate);
setInterval(poll, 400);
refresh().then(render).catch(complain);

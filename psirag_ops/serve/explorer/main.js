// Wires the page together: the map, the panels and the server.

import * as address from "./address.js";
import { call, events, key } from "./api.js";
import { byId, count, element, fill } from "./dom.js";
import { TreeMap } from "./map.js";
import * as panels from "./panels.js";
import { cancel, task, whenKeyIsNeeded } from "./tasks.js";
import { Tree, caption, lineage } from "./tree.js";

const [HITS, MORE_HITS, MOST_HITS, PINS] = [5, 20, 1000, 10];
const POLL_MS = 10_000;
const HISTORY_TURNS = 20;
const TABS = ["results", "node", "versions"];

const map = new TreeMap(byId("map"), {
  select: (cell) => go({ node: cell.id }, cell),
  enter: showTrail,
  hover,
});
let tree, following, edition;
let turns = [];
/** What is on the page, as `address.read()` gives it. A part that failed to load is left out. */
let shown = {};

/** Change the address, and show what it then names. `cell` spares looking for its node. */
function go(changes, cell, options) {
  address.write(changes);
  if (!cell) return restore();
  shown.node = cell.id ?? "";
  return select(cell, options);
}

/** Load the parts of the address that are not shown yet. */
async function restore({ quietly = false } = {}) {
  const [before, wanted] = [shown, address.read()];
  const isNew = ["query", "mode", "where", "k"].some((part) => before[part] !== wanted[part]);
  const moved = before.node !== wanted.node;
  shown = wanted;
  if (isNew && !quietly) {
    for (const part of ["query", "where"]) byId(part).value = wanted[part];
    if (wanted.mode) byId("mode").value = wanted.mode;
    showTab("results");
  }
  if (isNew) await (wanted.query ? search(wanted, !wanted.node) : showConversation());
  if (shown !== wanted || !(moved || (isNew && wanted.node))) return;
  if (!wanted.node) return select(tree.root, { show: false, fly: !(isNew && wanted.query) });
  await task(
    "visit",
    async (signal) => {
      const cell = await locate([wanted.node, ...(quietly ? ancestors : [])], signal);
      if (cell.id !== wanted.node) address.write({ node: (shown.node = cell.id ?? "") }, { replace: true });
      await select(cell, { show: !quietly });
    },
    () => delete shown.node,
  );
}

/** Of the selected node, nearest first: where to stay if a new version lacks the node itself. */
let ancestors = [];

/** Follow the live version. All that was read from the last one is dropped, and read again from the new one. */
function follow() {
  following ??= task("status", async () => {
    const status = await call("status");
    const live = status.versions.find(({ version }) => version === status.live);
    // A rebuilt index may have the same number, and a restarted server other groups.
    const [last, now] = [edition, JSON.stringify([status.live, live.created, status.name, status.groups])];
    describe(status);
    if (now !== last) {
      [edition, turns, shown] = [now, [], {}];
      for (const name of ["query", "node", "visit"]) cancel(name);
      for (const panel of ["results", "node"]) fill(byId(panel), []);
      tree = new Tree(status.live, () => map.redraw(), follow);
      map.show(tree);
      const news = `The index has changed, and this is now version ${status.live}. Earlier answers were cleared.`;
      Object.assign(byId("news"), { hidden: !last, textContent: news });
    }
    restore({ quietly: Boolean(last) }); // which also tries again what failed
    fill(byId("versions"), panels.versions(status, await call("changes?limit=20")));
  }).finally(() => (following = null));
  return following;
}

function describe(status) {
  const live = status.versions.find(({ version }) => version === status.live);
  const totals = [
    count(live.documents, "document"),
    count(live.chunks, "chunk"),
    count(panels.abstractsOf(live), "abstract"),
  ];
  const reader = status.groups.length ? `reading as ${status.groups.join(", ")}` : null;
  byId("totals").textContent = [`Version ${live.version}`, ...totals, reader].filter(Boolean).join(" · ");
  byId("corpus").textContent = status.name === "default" ? "Ψ-RAG" : status.name;
  const mode = byId("mode").value || address.read().mode || status.mode;
  fill(
    byId("mode"),
    status.modes.map((name) => element("option", name)),
  ).value = mode;
  byId("ask").disabled = !status.can_ask;
  byId("ask").title = status.can_ask
    ? "Let the agent answer"
    : "Start the server with --llm-url to ask questions";
  byId("key-button").hidden = !key.get();
}

function showTrail(cell) {
  const steps = [tree.root, ...lineage(cell)].map((step) => [
    step.parent && "›",
    element("button.quiet", { dir: "auto", onclick: () => go({ node: step.id }, step) }, step.names[0]),
  ]);
  fill(byId("trail"), steps).scrollLeft = byId("trail").scrollWidth;
}

function select(cell, { show = true, fly = true } = {}) {
  if (fly) map.focus(cell);
  showTrail(cell);
  ancestors = lineage(cell)
    .flatMap((step) => step.id ?? [])
    .reverse();
  const work = async (signal) => {
    const [details] = await Promise.all([
      cell.id && call(`nodes/${cell.id}`, null, signal),
      cell.layer > 0 && tree.open(cell),
    ]);
    const place = details?.occurrences?.[0];
    const whole = place && (await call("show", { document: place.document_id }, signal));
    signal.throwIfAborted();
    const open = (child) => go({ node: child.id }, child);
    const nothing =
      !details && !cell.children.length && element("p", "There is nothing here that you may read.");
    const content = details
      ? panels.node(details, cell, open, whole && panels.parts(whole, cell.id, place.start, visit))
      : [element("h2", cell.label), nothing, panels.cellList(cell.children, open)];
    const focused = byId("node").contains(document.activeElement);
    fill(byId("node"), content).scrollTop = 0;
    if (show || nothing) showTab("node");
    if (focused) byId("tab-node").focus();
  };
  return task("node", work, () => {
    fill(byId("node"), []);
    delete shown.node;
  });
}

/** The cell of the first of `ids` that the live version has, or else the top. */
async function locate([id, ...others], signal) {
  if (!id) return tree.root;
  const found = await call(`nodes/${id}`, null, signal).catch((error) => {
    if (error.status !== 404) throw error;
  });
  if (found && found.version !== tree.version) await follow();
  signal.throwIfAborted();
  return found ? tree.reveal(found.path) : locate(others, signal);
}

function visit(id) {
  delete shown.node; // so that a hit opens again after its tab was left
  return go({ node: id });
}

/** Pin hits on the map. A chunk that led to a hit, and is not one itself, gets a pin without a number. */
async function light(all, signal, fly = true) {
  const hits = all.slice(0, PINS);
  const ids = [...new Set([...hits.map((hit) => hit.id), ...hits.flatMap((hit) => hit.link?.node ?? [])])];
  const cells = await Promise.all(ids.map((id) => locate([id], signal)));
  signal.throwIfAborted();
  const marks = ids.map((id, place) => {
    const rank = hits.findIndex((hit) => hit.id === id);
    const link = hits[rank]?.link;
    return {
      cell: cells[place],
      rank: rank + 1 || null,
      from: cells[ids.indexOf(link?.node)],
      link: link?.name,
    };
  });
  map.light(
    marks.filter(({ cell }) => cell.parent),
    fly,
  );
}

const filters = (where) =>
  where
    .split(";")
    .map((clause) => clause.trim())
    .filter(Boolean);

function search({ query, mode, where, k }, fly) {
  const asked = { query, k: Number(k) || HITS, mode: mode || byId("mode").value, where: filters(where) };
  fill(byId("results"), []);
  map.light([], false);
  const work = async (signal) => {
    const found = await call("search", asked, signal);
    const isFull = found.hits.length === asked.k && asked.k < MOST_HITS;
    const more = isFull && (() => go({ k: Math.min(MOST_HITS, asked.k + MORE_HITS) }));
    fill(byId("results"), panels.results(found, asked, visit, more));
    await light(found.hits, signal, fly);
  };
  // What the server refused would be refused again; anything else is tried again when it next answers.
  return task("query", work, (error) => error.status === 422 || delete shown.query);
}

function showConversation() {
  const forget = () => {
    cancel("query");
    turns = [];
    showConversation();
  };
  if (!turns.length) map.light([], false);
  fill(byId("results"), turns.length ? panels.conversation(turns, visit, forget) : panels.welcome());
}

async function ask() {
  const turn = { question: byId("query").value, steps: [] };
  const history = turns
    .filter(({ answer }) => answer)
    .slice(-HISTORY_TURNS)
    .map(({ question, answer }) => ({ question, answer: answer.answer }));
  const body = {
    question: turn.question,
    history,
    mode: byId("mode").value,
    where: filters(byId("where").value),
  };
  address.write({ query: "", k: "", node: "" });
  shown = address.read();
  turns.push(turn);
  byId("query").value = "";
  showTab("results");
  await task("query", async (signal) => {
    byId("stop").hidden = false;
    showConversation();
    try {
      for await (const [name, data] of events("ask/stream", body, signal)) {
        if (name === "step") turn.steps.push(data);
        else turn.answer = data;
        showConversation();
      }
    } finally {
      turn.answer ??= null;
      byId("stop").hidden = turns.every(({ answer }) => answer !== undefined);
      if (!shown.query) showConversation();
    }
    if (!turn.answer) throw new Error("the connection closed before the answer came; ask again");
    await light(turn.answer.citations, signal);
  });
}

function submit() {
  const [query, mode, where] = ["query", "mode", "where"].map((part) => byId(part).value);
  delete shown.query; // so that the same search can be run again
  return go({ query, mode, where, k: "", node: "" });
}

function hover(cell, x, y) {
  const tip = Object.assign(byId("tip"), { hidden: !cell });
  if (!cell) return;
  const size = cell.id && cell.layer > 0 && element("p.muted", count(cell.size, "chunk"));
  fill(tip, [element("strong", caption(cell)), size || element("span.excerpt", cell.excerpt)]);
  const { clientWidth: width, clientHeight: height } = byId("stage");
  tip.style.left = `${x > width / 2 ? x - tip.offsetWidth - 14 : x + 14}px`;
  tip.style.top = `${y > height / 2 ? y - tip.offsetHeight - 14 : y + 14}px`;
}

function showTab(shown) {
  for (const name of TABS) {
    byId(name).hidden = name !== shown;
    Object.assign(byId(`tab-${name}`), {
      ariaSelected: String(name === shown),
      tabIndex: name === shown ? 0 : -1,
    });
  }
}

function askForKey(reason) {
  byId("key-button").hidden = false;
  byId("key-forget").hidden = !key.get();
  byId("key-reason").textContent = reason;
  if (!byId("key-dialog").open) byId("key-dialog").showModal();
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  map.redraw();
}

TABS.forEach((name, place) => {
  byId(`tab-${name}`).onclick = () => showTab(name);
  byId(`tab-${name}`).onkeydown = (event) => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (!step) return;
    const next = TABS.at((place + step) % TABS.length);
    showTab(next);
    byId(`tab-${next}`).focus();
  };
});
byId("query-form").onsubmit = async (event) => {
  event.preventDefault();
  byId("news").hidden = true;
  const isQuestion = event.submitter?.value === "ask";
  if (!tree) await follow();
  if (tree) await (isQuestion ? ask() : submit());
};
byId("query").oninput = () => {
  if (byId("query").value || !tree || !shown.query) return;
  cancel("query");
  go({ query: "", k: "", where: byId("where").value });
};
byId("mode").onchange = () => address.read().query && byId("query").value && submit();
byId("stop").onclick = () => cancel("query");
byId("news").onclick = () => (byId("news").hidden = true);
window.onpopstate = () => tree && restore();
whenKeyIsNeeded((error) => askForKey(key.get() ? error.message : "This server needs a key."));
byId("key-button").onclick = () => askForKey("Enter another key to read as its groups.");
byId("key-cancel").onclick = () => byId("key-dialog").close();
// Both reload the page, so that nothing read with the old key stays on it.
byId("key-form").onsubmit = () => {
  key.set(byId("key").value.trim());
  location.reload();
};
byId("key-forget").onclick = () => {
  key.forget();
  location.replace(location.pathname);
};
byId("theme").onclick = () => {
  localStorage.setItem("psirag-theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  setTheme(localStorage.getItem("psirag-theme"));
};
byId("zoom-in").onclick = () => map.zoom(1.6);
byId("zoom-out").onclick = () => map.zoom(1 / 1.6);
byId("zoom-fit").onclick = () => tree && go({ node: "" }, tree.root, { show: false });
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  byId("query").select();
});

setTheme(
  localStorage.getItem("psirag-theme") ??
    (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"),
);
showTab("results");
showConversation();
follow();
setInterval(() => document.hidden || byId("key-dialog").open || follow(), POLL_MS);
document.onvisibilitychange = () => document.hidden || follow();

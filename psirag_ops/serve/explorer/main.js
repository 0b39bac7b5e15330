// Wires the page together: the map, the panels and the server.

import { call, events, key } from "./api.js";
import { byId, count, element, fill } from "./dom.js";
import { TreeMap } from "./map.js";
import * as panels from "./panels.js";
import { Tree, caption, lineage } from "./tree.js";

const HITS = 5;
const POLL_MS = 10_000;
const TABS = ["results", "node", "versions"];

const map = new TreeMap(byId("map"), { select, hover });
const running = new Map();
let tree, following;

/** Run `work(signal)`, cancelling the earlier task of this name, and show its failure if it has one. */
async function task(name, work) {
  running.get(name)?.abort();
  const { signal } = running.set(name, new AbortController()).get(name);
  try {
    await work(signal);
    if (byId("notice").dataset.task === name) byId("notice").hidden = true;
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401) return askForKey(key.get() ? error.message : "This server needs a key.");
    Object.assign(byId("notice"), { hidden: false, textContent: error.message }).dataset.task = name;
  }
}

/** Follow the live version. Everything on the map came from one version, so a new one starts it afresh. */
function follow() {
  following ??= task("status", async () => {
    const status = await call("status");
    fill(byId("versions"), panels.versions(status));
    if (tree?.version === status.live) return;
    describe(status);
    tree = new Tree(status.live, () => map.redraw(), follow);
    map.show(tree);
    select(tree.root, { show: false });
    if (byId("query").value && byId("results").dataset.shows === "search") search();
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
  const mode = byId("mode").value || status.mode;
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

function select(cell, { show = true } = {}) {
  map.focus(cell);
  const steps = [tree.root, ...lineage(cell)].map((step) => [
    step.parent && "›",
    element("button.quiet", { onclick: () => select(step) }, step.names[0]),
  ]);
  fill(byId("trail"), steps);
  return task("node", async (signal) => {
    const [details] = await Promise.all([
      cell.id && call(`nodes/${cell.id}`, null, signal),
      cell.layer > 0 && tree.open(cell),
    ]);
    signal.throwIfAborted();
    const nothing =
      !details && !cell.children.length && element("p", "There is nothing here that you may read.");
    const content = details
      ? panels.node(details, cell, select)
      : [element("h2", cell.label), nothing, panels.cellList(cell.children, select)];
    const focused = byId("node").contains(document.activeElement);
    fill(byId("node"), content).scrollTop = 0;
    if (show || nothing) showTab("node");
    if (focused) byId("tab-node").focus();
  });
}

async function locate(id, signal) {
  const { path, version } = await call(`nodes/${id}`, null, signal);
  if (version !== tree.version) await follow();
  return tree.reveal(path);
}

const visit = (id) => task("visit", async (signal) => select(await locate(id, signal)));

/** Pin hits on the map. A chunk that led to a hit, and is not one itself, gets a pin without a number. */
async function light(hits, signal) {
  const ids = [...new Set([...hits.map((hit) => hit.id), ...hits.flatMap((hit) => hit.link?.node ?? [])])];
  const cells = await Promise.all(ids.map((id) => locate(id, signal)));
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
  select(tree.root, { show: false });
  map.light(marks);
}

function showResults(kind, content) {
  fill(byId("results"), content).dataset.shows = kind;
}

const search = () =>
  task("query", async (signal) => {
    const found = await call(
      "search",
      { query: byId("query").value, k: HITS, mode: byId("mode").value },
      signal,
    );
    showResults("search", panels.results(found, visit));
    await light(found.hits, signal);
  });

const ask = () =>
  task("query", async (signal) => {
    const steps = [];
    let answer;
    showResults("ask", panels.conversation(steps, undefined, visit));
    try {
      const body = { question: byId("query").value, mode: byId("mode").value };
      for await (const [name, data] of events("ask/stream", body, signal)) {
        if (name === "step") steps.push(data);
        else answer = data;
        showResults("ask", panels.conversation(steps, answer, visit));
      }
    } finally {
      if (!answer && !signal.aborted) showResults("ask", panels.conversation(steps, null, visit));
    }
    if (!answer) throw new Error("the connection closed before the answer came; ask again");
    await light(answer.citations, signal);
  });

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
byId("query-form").onsubmit = (event) => {
  event.preventDefault();
  if (!tree) return follow();
  showTab("results");
  return event.submitter?.value === "ask" ? ask() : search();
};
byId("query").oninput = () => {
  if (byId("query").value || !tree) return;
  running.get("query")?.abort();
  showResults("welcome", panels.welcome());
  map.light([]);
};
byId("key-button").onclick = () => askForKey("Enter another key to read as its groups.");
byId("key-form").onsubmit = () => {
  key.set(byId("key").value.trim());
  location.reload(); // so that nothing read with the old key stays on the page
};
byId("theme").onclick = () => {
  localStorage.setItem("psirag-theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  setTheme(localStorage.getItem("psirag-theme"));
};
byId("zoom-in").onclick = () => map.zoom(1.6);
byId("zoom-out").onclick = () => map.zoom(1 / 1.6);
byId("zoom-fit").onclick = () => tree && select(tree.root, { show: false });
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
showResults("welcome", panels.welcome());
follow();
setInterval(() => document.hidden || follow(), POLL_MS);

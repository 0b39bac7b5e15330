// What the side panel shows. `visit(id)` goes to a node.

import { count, element, figure } from "./dom.js";
import { snippet } from "./snippet.js";
import { caption } from "./tree.js";

const AUTO = { dir: "auto" };
const HEADING = /^#+ .*\n/; // the card's title says it already
const STEPS = { rewrite: "Rephrased", search: "Searched", read: "Noted" };
const list = (items) =>
  element(
    "ol.list",
    items.map((item) => element("li", item)),
  );
const facts = (pairs) =>
  element(
    "dl.facts",
    pairs
      .filter(([, value]) => value)
      .map(([name, value]) => [element("dt", name), element("dd", AUTO, value)]),
  );
const moment = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
const titleOf = (hit) =>
  hit.title || hit.document_id || hit.keywords?.slice(0, 3).join(" · ") || "An abstract";

export function welcome() {
  return [
    element("h2", "A map of the corpus"),
    element(
      "p",
      "Each tile is a group of similar passages, named by its keywords. Zoom in to split it, down to single chunks.",
    ),
    element("p", "Search, and the hits light up, with an arrow wherever one document led to another."),
    element("h3", "Keyboard"),
    facts([
      ["/", "go to the search box"],
      ["← ↑ → ↓", "move between tiles"],
      ["Enter", "go into a tile"],
      ["Escape", "go out of it"],
      ["+ −", "zoom"],
    ]),
  ];
}

/** `query` is what to mark in each passage. */
export function hitList(hits, visit, query = "") {
  return list(
    hits.map((hit, place) =>
      element(
        "button.card",
        { onclick: () => visit(hit.id) },
        element(
          "span.row",
          element("span.pin", String(place + 1)),
          element("strong", AUTO, titleOf(hit)),
          element("span.muted", hit.score?.toFixed(2)),
        ),
        element("span.muted", whereabouts(hit)),
        element("span.excerpt.matched", AUTO, snippet(hit.text.replace(HEADING, ""), query)),
        hit.via && element(hit.link ? "span.via.linked" : "span.via", hit.link && "↳ ", hit.via),
      ),
    ),
  );
}

function whereabouts({ title, document_id: id, source, section, page, places = [], more_places: more }) {
  const steps = new Set([source, id, ...(section ?? "").split(" > "), page && `page ${page}`]);
  steps.delete(title || id);
  const copies = places.length > 0 && ` · also in ${count(places.length, "place")}${more ? " and more" : ""}`;
  return [[...steps].filter(Boolean).map((step, at) => [at > 0 && " › ", element("bdi", step)]), copies];
}

/** `more` fetches further hits, if there may be any. */
export function results({ hits, version }, { query, mode }, visit, more) {
  if (!hits.length) return [element("p", "Nothing that you may read matches this query.")];
  return [
    element("p.muted", `${count(hits.length, "hit")} by ${mode}, from version ${version}`),
    hitList(hits, visit, query),
    more && element("button", { onclick: more }, "More hits"),
  ];
}

/** Newest first. A turn's `answer` is undefined while the agent is at work, and null if it stopped or failed. */
export function conversation(turns, visit, forget) {
  const shown = turns.toReversed().map(({ question, steps, answer }) => [
    element("p.question", AUTO, question),
    answer === undefined && element("p.muted", "The agent is reading…"),
    answer === null && element("p.muted", "No answer came."),
    answer && element("p.answer", AUTO, answer.answer ?? "The corpus has no answer to this."),
    answer?.citations.length > 0 && [element("h3", "Citations"), hitList(answer.citations, visit)],
    steps.length > 0 && element("h3", "Steps"),
    element(
      "ol.steps",
      steps.map((step) => agentStep(step, visit)),
    ),
  ]);
  return [shown, element("button", { onclick: forget }, "New conversation")];
}

function agentStep(step, visit) {
  const seen = step.hits.map((hit) =>
    element("button.chip", { onclick: () => visit(hit.id), title: hit.via }, titleOf(hit)),
  );
  return element(
    "li",
    element("p", element("strong", `${STEPS[step.kind]} `), element("bdi", step.text)),
    seen.length > 0 && element("div.chips", seen),
  );
}

/** Buttons to the parts of a document before and after the chunk `id`. */
export function parts({ chunks }, id, start, visit) {
  const at = chunks.findIndex((chunk) => chunk.id === id && chunk.start === start);
  const button = (name, chunk) =>
    element("button", { disabled: !chunk, onclick: () => visit(chunk.id) }, name);
  return (
    chunks.length > 1 &&
    element(
      "div.row",
      button("Previous", chunks[at - 1]),
      element("span.muted", `Part ${figure(at + 1)} of ${figure(chunks.length)}`),
      button("Next", chunks[at + 1]),
    )
  );
}

export function node(details, { layer, size, names, children }, visit, steps) {
  const unlisted = details.occurrences_total - details.occurrences.length;
  return [
    element("h2", AUTO, names[0]),
    element(
      "p.muted",
      layer ? `Abstract of ${count(size, "chunk")} · layer ${layer} · writer: ${details.writer}` : "Chunk",
    ),
    names.length > 1 &&
      element(
        "div.chips",
        names.slice(1).map((word) => element("span.chip", AUTO, word)),
      ),
    steps,
    element("p.passage", AUTO, details.text),
    layer === 0 && [
      element("h3", details.occurrences_total > 1 ? "Sources" : "Source"),
      list(details.occurrences.map(source)),
    ],
    unlisted > 0 && element("p.muted", `and ${count(unlisted, "other place")}`),
    layer > 0 && [element("h3", "Beneath it"), cellList(children, visit)],
  ];
}

export function cellList(cells, visit) {
  return list(
    cells.map((cell) =>
      element(
        "button.card",
        { onclick: () => visit(cell) },
        element(
          "span.row",
          element("strong", AUTO, caption(cell)),
          cell.id && cell.layer > 0 && element("span.muted", figure(cell.size)),
        ),
        element("span.excerpt", AUTO, cell.excerpt),
      ),
    ),
  );
}

function source(place) {
  const metadata = Object.entries(place.metadata).map(([name, value]) => [
    name,
    typeof value === "string" ? value : JSON.stringify(value),
  ]);
  return element(
    "div.card",
    facts([
      ["Title", place.title],
      ["Document", place.document_id],
      ["File", place.source !== place.document_id && place.source],
      ["Section", place.section],
      ["Page", place.page && String(place.page)],
      ["Characters", `${figure(place.start)} to ${figure(place.end)}`],
      ...metadata,
    ]),
  );
}

/** `changes` names the documents of the live version's change. */
export function versions(status, changes) {
  const cards = status.versions
    .toReversed()
    .map((manifest) => version(manifest, manifest.version === status.live, changes));
  return [element("p.muted", `Last good refresh: ${moment(status.refreshed)}`), list(cards)];
}

function named({ totals, ...lists }) {
  const line = ({ id, reason, was }) =>
    element("p", element("bdi", id), element("span.muted", " ", reason ?? (was && `was ${was}`)));
  return Object.entries(totals)
    .filter(([, total]) => total)
    .map(([kind, total]) => [
      element(`h3.${kind}`, kind === "readers" ? "other readers" : kind),
      lists[kind].map(line),
      total > lists[kind].length && element("p.muted", `and ${figure(total - lists[kind].length)} more`),
    ]);
}

export const abstractsOf = (manifest) => manifest.layers.slice(1).reduce((sum, nodes) => sum + nodes, 0);

function version(manifest, live, names) {
  const { changes, usage } = manifest;
  const abstracts = abstractsOf(manifest);
  const reused = Math.max(0, abstracts - usage.abstracted);
  const share = element("span");
  share.style.width = `${(100 * reused) / (abstracts || 1)}%`;
  const changed = Object.entries(changes).filter(([, documents]) => documents);
  const tokens = usage.prompt_tokens + usage.completion_tokens;
  return element(
    "div.card",
    element(
      "div.row",
      element("strong", `Version ${manifest.version} `, live && element("span.chip", "live")),
      element("span.muted", moment(manifest.created)),
    ),
    element("div.share", share),
    facts([
      ["Rollback", manifest.rolled_back && `from version ${manifest.rolled_back}`],
      ["Reused", `${figure(reused)} of ${count(abstracts, "abstract")}`],
      [
        "Documents",
        changed.length
          ? changed.map(([how, n]) => element(`span.${how}`, `${figure(n)} ${how} `))
          : "none added, changed or deleted",
      ],
      ["Spent", `${count(usage.embedded, "embedding")}, ${count(usage.abstracted, "abstract")}`],
      [
        "Tokens",
        tokens > 0 && `${figure(usage.prompt_tokens)} read, ${figure(usage.completion_tokens)} written`,
      ],
      ["Fell back", usage.fallbacks > 0 && count(usage.fallbacks, "abstract")],
      ["Holds", `${count(manifest.documents, "document")}, ${count(manifest.chunks, "chunk")}`],
      ["Built by", `${manifest.builder}, ${manifest.writer}`],
    ]),
    live && named(names),
  );
}

// What the side panel shows. `visit(id)` goes to a node.

import { count, element, figure } from "./dom.js";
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
    pairs.filter(([, value]) => value).map(([name, value]) => [element("dt", name), element("dd", value)]),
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

export function hitList(hits, visit) {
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
        element("span.excerpt", AUTO, hit.text.replace(HEADING, "").slice(0, 400)),
        hit.via && element(hit.link ? "span.via.linked" : "span.via", hit.link && "↳ ", hit.via),
      ),
    ),
  );
}

export function results({ hits, version }, visit) {
  if (!hits.length) return [element("p", "Nothing that you may read matches this query.")];
  return [element("p.muted", `${count(hits.length, "hit")} from version ${version}`), hitList(hits, visit)];
}

/** `answer` is undefined while the agent is still at work, and null if it failed. */
export function conversation(steps, answer, visit) {
  return [
    answer === undefined && element("p.muted", "The agent is reading…"),
    answer && element("p.answer", AUTO, answer.answer ?? "The corpus has no answer to this."),
    answer?.citations.length > 0 && [element("h3", "Citations"), hitList(answer.citations, visit)],
    steps.length > 0 && element("h3", "Steps"),
    element(
      "ol.steps",
      steps.map((step) => agentStep(step, visit)),
    ),
  ];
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

export function node(details, { layer, size, names, children }, visit) {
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
      ["Document", place.document_id],
      ["File", place.source !== place.document_id && place.source],
      ["Section", place.section],
      ["Page", place.page && String(place.page)],
      ["Characters", `${figure(place.start)} to ${figure(place.end)}`],
      ...metadata,
    ]),
  );
}

export function versions(status) {
  return [
    element("p.muted", `Last good refresh: ${moment(status.refreshed)}`),
    list(status.versions.toReversed().map((manifest) => version(manifest, manifest.version === status.live))),
  ];
}

export const abstractsOf = (manifest) => manifest.layers.slice(1).reduce((sum, nodes) => sum + nodes, 0);

function version(manifest, live) {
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
      ["Reused", `${figure(reused)} of ${count(abstracts, "abstract")}`],
      [
        "Documents",
        changed.length
          ? changed.map(([how, n]) => element(`span.${how}`, `${figure(n)} ${how} `))
          : "unchanged",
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
  );
}

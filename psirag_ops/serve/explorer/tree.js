// The part of one version's tree that has been loaded so far.

import { call } from "./api.js";

const MOST_LOADING = 6;
const RETRY_MS = 5000;
// A hit's own colour is amber, so the branches leave that part of the wheel alone.
const HUES = [265, 190, 335, 165, 230, 5, 300, 178, 250, 350, 210, 315];
const GREY = 275;

export class Tree {
  /** `changed()` is called when more has loaded, and `outdated()` when the server has another version. */
  constructor(version, changed, outdated) {
    Object.assign(this, { version, changed, outdated, loading: 0 });
    this.root = {
      id: null,
      label: "Everything",
      layer: Infinity,
      depth: 0,
      hue: GREY,
      names: ["Everything"],
    };
  }

  /** Load a cell's children, once. */
  open(cell) {
    cell.opening ??= this.#load(cell).catch((error) => {
      setTimeout(() => {
        cell.opening = null;
        this.changed();
      }, RETRY_MS);
      throw error;
    });
    return cell.opening;
  }

  /** Start on the first few of `cells`. Each arrival causes a redraw, which asks again. */
  prefetch(cells) {
    for (const cell of cells
      .filter((cell) => !cell.opening)
      .slice(0, Math.max(0, MOST_LOADING - this.loading))) {
      this.open(cell).catch(() => {});
    }
  }

  /** The cell at the end of `path`, a list of nodes from the top down. */
  async reveal(path) {
    let cell = this.root;
    await this.open(cell);
    // The map starts at the topics. What is on no loaded page joins them, and what is above them is all of it.
    const topic = path.findIndex((node) => cell.children.some((child) => child.id === node.id));
    if (topic < 0 && cell.children.every((child) => child.id)) return cell;
    for (const node of path.slice(topic)) {
      await this.open(cell);
      cell = cell.children.find((child) => child.id === node.id) ?? this.#graft(cell, node);
    }
    return cell;
  }

  async #load(cell) {
    const owner = cell.owner ?? cell;
    const query = new URLSearchParams({ offset: cell.offset ?? 0, ...(owner.id && { parent: owner.id }) });
    this.loading += 1;
    try {
      const page = await call(`${owner.id ? "nodes" : "topics"}?${query}`);
      if (page.version !== this.version) this.outdated();
      cell.children = [];
      const nodes = page.nodes; // a document's parts come in reading order, which the panel keeps
      if (!cell.parent) cell.size = nodes.reduce((sum, node) => sum + node.size, 0);
      const grafted = new Set(owner.children.map((child) => child.id));
      for (const node of nodes)
        if (!grafted.has(node.id)) this.#adopt(cell, node, distinctive(node, nodes, cell));
      const offset = (cell.offset ?? 0) + nodes.length;
      if (offset < page.total) {
        const size = nodes.reduce((sum, node) => sum + node.size, 0) / 8;
        const label = `${(page.total - offset).toLocaleString("en")} more`;
        this.#adopt(cell, { id: null, label, layer: Infinity, size, owner, offset });
      }
    } catch (error) {
      if (error.status === 404) this.outdated();
      throw error;
    } finally {
      this.loading -= 1;
      this.changed();
    }
  }

  /** A node from a page that has not been loaded joins the first page. */
  #graft(parent, node) {
    parent.tiles = null;
    return this.#adopt(parent, node);
  }

  #adopt(parent, node, keywords = node.keywords ?? []) {
    // Branches that hold much of the corpus stay grey. Those below them get a hue each, which their own shade.
    const coloured = parent.coloured || node.layer <= 1 || node.size <= this.root.size / 4;
    const shade = (((parent.children.length * 7) % 5) - 2) * 3;
    const first = parent.id && parent.depth > 1 ? parseInt(parent.id[0], 16) : 0;
    const dealt = HUES[(first + parent.children.length) % HUES.length];
    const hue = parent.coloured ? parent.hue + shade : coloured ? dealt : GREY;
    const names = keywords.length ? keywords : [node.label];
    const cell = { ...node, parent, depth: parent.depth + 1, hue, coloured, names };
    parent.children.push(cell);
    return cell;
  }
}

/** A node's first three keywords, with those last that its siblings or ancestors have too; then the rest. */
function distinctive(node, siblings, parent) {
  const above = lineage(parent).map((cell) => cell.names[0]);
  const shared = (word) =>
    siblings.filter((other) => other.keywords.includes(word)).length + 2 * above.includes(word);
  const cost = new Map(
    node.keywords.map((word, place) => [word, place < 3 ? place + 4 * shared(word) : Infinity]),
  );
  return node.keywords.toSorted((a, b) => cost.get(a) - cost.get(b) || 0);
}

/** From the highest cell below the root down to `cell`. */
export function lineage(cell) {
  return cell.parent ? [...lineage(cell.parent), cell] : [];
}

export const caption = (cell) => cell.names.slice(0, 3).join(" · ");

// The part of one version's tree that has been loaded so far.

import { call } from "./api.js";

const MOST_LOADING = 6;
const RETRY_MS = 5000;
// A hit's own colour is amber, so the branches leave that part of the wheel alone.
const HUES = [265, 195, 335, 150, 230, 20, 300, 172, 248, 355, 212, 132];

export class Tree {
  /** `changed()` is called when more has loaded, and `outdated()` when the server has another version. */
  constructor(version, changed, outdated) {
    Object.assign(this, { version, changed, outdated, loading: 0 });
    this.root = { id: null, label: "Everything", size: 1, layer: Infinity, depth: 0, hue: HUES[0], offset: 0 };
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
    for (const cell of cells.filter((cell) => !cell.opening).slice(0, Math.max(0, MOST_LOADING - this.loading))) {
      this.open(cell).catch(() => {});
    }
  }

  /** The cell at the end of `path`, a list of nodes from the top down. */
  async reveal(path) {
    let cell = this.root;
    for (const node of path) {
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
      const page = await call(`nodes?${query}`);
      if (page.version !== this.version) this.outdated();
      cell.children = [];
      const nodes = page.nodes.toSorted((a, b) => b.size - a.size);
      for (const node of nodes) this.#adopt(cell, node, nodes.length);
      const offset = (cell.offset ?? 0) + nodes.length;
      if (offset < page.total) {
        const size = nodes.reduce((sum, node) => sum + node.size, 0) / 8;
        const label = `${(page.total - offset).toLocaleString("en")} more`;
        this.#adopt(cell, { id: null, label, layer: Infinity, size, owner, offset }, nodes.length);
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
    return this.#adopt(parent, node, parent.children.length);
  }

  #adopt(parent, node, siblings) {
    const place = parent.children.length;
    // Hues are dealt at the first fork, and only shaded below it.
    const hue = parent.forked ? parent.hue + (((place * 7) % 5) - 2) * (9 / parent.depth) : HUES[place % HUES.length];
    const forked = parent.forked || siblings > 1;
    const cell = { ...node, parent, depth: parent.depth + 1, hue, forked };
    parent.children.push(cell);
    return cell;
  }
}

/** From the highest cell below the root down to `cell`. */
export function lineage(cell) {
  return cell.parent ? [...lineage(cell.parent), cell] : [];
}

// The zoomable map: its camera, and what the pointer and the keyboard do to it.

import { boxOf, clamp, forgetLayout } from "./layout.js";
import { paint } from "./paint.js";

const FLIGHT_MS = 450;
const TAP = 10; // pixels that a finger may slip
const MOST_ZOOM = 1e7;
const WHOLE = { x: 0, y: 0, zoom: 1 }; // x and y: the screen's corner, as a share of the whole map
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const centre = (box) => ({ x: box.x + box.w / 2, y: box.y + box.h / 2 });

export class TreeMap {
  camera = WHOLE;
  marks = [];
  targets = [];
  pointers = new Map();

  /** `select(cell)` is called when the user picks a cell, `enter(cell)` when they zoom or drag to where it
   * fills the view, and `hover(cell, x, y)` as the pointer moves. */
  constructor(canvas, { select, enter, hover }) {
    Object.assign(this, { canvas, select, enter, hover });
    new ResizeObserver(() => {
      if (!this.tree) return;
      forgetLayout(this.tree.root); // so the same camera would show another branch
      this.frame(...(this.framed ?? [[this.tree.root], 1]));
    }).observe(canvas);
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", (event) => this.#release(event));
    canvas.addEventListener("pointercancel", (event) => this.pointers.delete(event.pointerId));
    canvas.addEventListener("pointerleave", () => this.#hoverOver(null));
    canvas.addEventListener("keydown", (event) => this.#key(event));
  }

  show(tree) {
    Object.assign(this, {
      tree,
      camera: WHOLE,
      marks: [],
      targets: [],
      selected: null,
      hovered: null,
      flight: null,
      framed: null,
    });
    this.redraw();
  }

  /** Light cells up. A mark is {cell, rank, from, link}: `from` is the cell that led to it by the name `link`. */
  light(marks, fly = true) {
    this.marks = marks;
    if (fly && this.tree) this.frame(marks.length ? marks.map(({ cell }) => cell) : [this.tree.root], 0.7, 2);
    else this.redraw();
  }

  /** Outline a cell and go to it; a chunk is shown among its siblings. */
  focus(cell) {
    this.selected = cell;
    this.frame([cell.layer === 0 ? cell.parent : cell], 0.94);
  }

  /** Fly to where `cells` fill this share of the screen. A zoom under `leastZoom` is not worth the overview. */
  frame(cells, share, leastZoom = 1) {
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    this.framed = [cells, share, leastZoom];
    const shown = cells.map((cell) => (cell.layer === 0 ? cell.parent : cell));
    let camera = WHOLE;
    // Headings do not grow with the zoom, so the right camera is found by approaching it.
    for (let round = 0; round < 8; round += 1) {
      const boxes = shown.map((cell) => boxOf(cell, this.#world(camera)));
      const [left, top] = [Math.min(...boxes.map((b) => b.x)), Math.min(...boxes.map((b) => b.y))];
      const [right, bottom] = [
        Math.max(...boxes.map((b) => b.x + b.w)),
        Math.max(...boxes.map((b) => b.y + b.h)),
      ];
      const factor = share * Math.min(width / (right - left), height / (bottom - top));
      camera = this.#moved(camera, factor, [(left + right) / 2, (top + bottom) / 2], [width / 2, height / 2]);
    }
    if (camera.zoom < leastZoom) camera = WHOLE;
    const still = matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.flight = { from: this.camera, to: camera, end: performance.now() + (still ? 0 : FLIGHT_MS) };
    this.redraw();
  }

  zoom(factor, from = [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2], to = from) {
    this.flight = null;
    this.camera = this.#moved(this.camera, factor, from, to);
    this.steered = true;
    this.redraw();
  }

  redraw() {
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      if (this.tree) this.#draw();
    });
  }

  #draw() {
    const { canvas, tree, marks, selected, hovered } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    const pixels = {
      width: Math.round(width * devicePixelRatio),
      height: Math.round(height * devicePixelRatio),
    };
    if (canvas.width !== pixels.width || canvas.height !== pixels.height) Object.assign(canvas, pixels);
    if (this.flight) this.#fly();
    const context = canvas.getContext("2d");
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    const [world, theme] = [this.#world(this.camera), document.documentElement.dataset.theme];
    const drawn = paint(context, { root: tree.root, world, width, height, theme, marks, selected, hovered });
    this.targets = drawn.targets;
    if (this.steered) this.#arrive(width, height);
    if (!this.flight) tree.prefetch(drawn.wanted);
    canvas.ariaBusy = String(Boolean(this.flight) || tree.loading > 0);
  }

  /** The innermost group that covers over half of the view is where the user is. */
  #arrive(width, height) {
    const span = (start, size, most) => Math.max(0, Math.min(start + size, most) - Math.max(start, 0));
    const fills = ({ cell, box }) =>
      cell.layer > 0 && span(box.x, box.w, width) * span(box.y, box.h, height) > (width * height) / 2;
    const cell = (this.camera.zoom > 1 && this.targets.findLast(fills)?.cell) || this.tree.root;
    Object.assign(this, { steered: false, framed: [[cell], 0.94] });
    this.enter(cell);
  }

  #fly() {
    const { from, to, end } = this.flight;
    const left = clamp((end - performance.now()) / FLIGHT_MS, 0, 1);
    const done = 1 - left * left * (3 - 2 * left);
    const zoom = from.zoom * (to.zoom / from.zoom) ** done;
    // Panning in step with the width in view keeps one point still, as a zoom by hand does.
    const span = 1 / to.zoom - 1 / from.zoom;
    const panned = Math.abs(span * zoom) > 1e-6 ? (1 / zoom - 1 / from.zoom) / span : done;
    this.camera = { zoom, x: from.x + (to.x - from.x) * panned, y: from.y + (to.y - from.y) * panned };
    if (left > 0) this.redraw();
    else this.flight = null;
  }

  #world({ x, y, zoom }) {
    const [w, h] = [this.canvas.clientWidth * zoom, this.canvas.clientHeight * zoom];
    return { x: -x * w, y: -y * h, w, h };
  }

  /** The camera that is `factor` times closer, and shows at the point `to` what was at `from`. */
  #moved(camera, factor, from, to) {
    const zoom = clamp(camera.zoom * factor, 1, MOST_ZOOM);
    const along = (corner, axis, size) =>
      clamp(corner + from[axis] / size / camera.zoom - to[axis] / size / zoom, 0, 1 - 1 / zoom);
    return {
      zoom,
      x: along(camera.x, 0, this.canvas.clientWidth),
      y: along(camera.y, 1, this.canvas.clientHeight),
    };
  }

  #cellAt({ offsetX: x, offsetY: y }) {
    return this.targets.findLast(
      ({ box }) => x >= box.x && y >= box.y && x < box.x + box.w && y < box.y + box.h,
    )?.cell;
  }

  #wheel(event) {
    event.preventDefault();
    const pace = event.deltaMode ? 0.06 : event.ctrlKey ? 0.01 : 0.0025; // lines, a pinch, pixels
    this.zoom(Math.exp(-event.deltaY * pace), [event.offsetX, event.offsetY]);
  }

  #press(event) {
    this.canvas.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    this.dragged = this.pointers.size > 1 ? Infinity : 0;
  }

  #move(event) {
    const [from, to] = [this.pointers.get(event.pointerId), [event.offsetX, event.offsetY]];
    if (!from) return this.#hoverOver(this.#cellAt(event), ...to);
    const other = [...this.pointers.values()].find((point) => point !== from);
    const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    this.pointers.set(event.pointerId, to);
    this.dragged += distance(from, to);
    if (this.dragged < TAP) return;
    if (other) this.zoom(distance(to, other) / distance(from, other) || 1, other);
    else this.zoom(1, from, to);
  }

  #release(event) {
    const cell = this.pointers.delete(event.pointerId) && this.dragged < TAP && this.#cellAt(event);
    this.#hoverOver(null);
    if (cell) this.select(cell);
  }

  #hoverOver(cell, x, y) {
    if (cell !== this.hovered) this.redraw();
    this.hovered = cell;
    this.hover(cell, x, y);
  }

  async #key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || !this.tree) return;
    const cell = this.selected ?? this.tree.root;
    const direction = DIRECTIONS[event.key];
    const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 }[event.key];
    if (!direction && !factor && !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    if (factor) this.zoom(factor);
    else if (event.key === "Escape") this.select(cell.parent ?? cell);
    else if (direction && cell.parent) this.select(this.#neighbour(cell, direction));
    else if (cell.layer > 0) {
      await this.tree.open(cell);
      this.select(cell.children[0] ?? cell);
    }
  }

  /** The nearest sibling in a direction, or the cell itself at the edge. */
  #neighbour(cell, [dx, dy]) {
    const world = this.#world(this.camera);
    const here = centre(boxOf(cell, world));
    let [best, least] = [cell, Infinity];
    for (const sibling of cell.parent.children) {
      const there = centre(boxOf(sibling, world));
      const ahead = (there.x - here.x) * dx + (there.y - here.y) * dy;
      const cost = ahead + 2 * Math.abs((there.x - here.x) * dy + (there.y - here.y) * dx);
      if (ahead > 1 && cost < least) [best, least] = [sibling, cost];
    }
    return best;
  }
}

// Where cells stand: a squarified treemap, with margins and headings that keep their size on screen.

export const HEADING = 26;
export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

/** 0 while a cell is small and wears its label in the middle, 1 once it has a heading and labelled children. */
export function openness(cell, box) {
  if (!cell.children) return 0;
  const needed = Math.min(250, 100 * Math.sqrt(cell.children.length));
  return cell.parent?.children.length > 1 ? clamp((Math.min(box.w, box.h * 1.6) - needed) / 16, 0, 1) : 1;
}

/** The boxes of a cell's children, in their order. */
export function childBoxes(cell, box) {
  const side = Math.min(box.w, box.h);
  const margin = cell.parent ? Math.min(5, side / 40) : 0;
  const top = margin + (cell.parent ? openness(cell, box) * Math.min(HEADING - margin, side / 4) : 0);
  const gap = Math.min(cell.coloured ? 1.5 : 2.5, side / 130);
  const [x, y] = [box.x + margin - gap, box.y + top - gap];
  const [w, h] = [box.w - 2 * (margin - gap), box.h - top - margin + 2 * gap];
  cell.tiles ??= tilesOf(cell.children, box.w / box.h);
  return cell.tiles.map((tile) => {
    const inset = Math.min(gap, (tile.w * w) / 6, (tile.h * h) / 6);
    return {
      x: x + tile.x * w + inset,
      y: y + tile.y * h + inset,
      w: tile.w * w - 2 * inset,
      h: tile.h * h - 2 * inset,
    };
  });
}

/** The box of any loaded cell, given the root's. */
export function boxOf(cell, world) {
  if (!cell.parent) return world;
  return childBoxes(cell.parent, boxOf(cell.parent, world))[cell.parent.children.indexOf(cell)];
}

export function forgetLayout(cell) {
  cell.tiles = null;
  cell.children?.forEach(forgetLayout);
}

/** In the order of `cells`, though they are laid out largest first. */
function tilesOf(cells, aspect) {
  const ranked = cells.toSorted((a, b) => b.size - a.size);
  const tiles = squarify(
    ranked.map((cell) => cell.size),
    aspect,
  );
  return cells.map((cell) => tiles[ranked.indexOf(cell)]);
}

/** Tiles of the unit square, with areas as `sizes`, that are nearly square when stretched to `aspect`. */
function squarify(sizes, aspect) {
  const total = sizes.reduce((sum, size) => sum + size, 0);
  const areas = sizes.map((size) => (size / total) * aspect);
  const free = { x: 0, y: 0, w: aspect, h: 1 };
  const tiles = [];
  while (tiles.length < areas.length) {
    const [along, across, length, depth] = free.w > free.h ? "yxhw" : "xywh";
    const row = bestRow(areas, tiles.length, free[length]);
    const thickness = row.reduce((sum, area) => sum + area, 0) / free[length];
    let at = free[along];
    for (const area of row) {
      tiles.push({ [along]: at, [across]: free[across], [length]: area / thickness, [depth]: thickness });
      at += area / thickness;
    }
    free[across] += thickness;
    free[depth] -= thickness;
  }
  return tiles.map((tile) => ({ ...tile, x: tile.x / aspect, w: tile.w / aspect }));
}

/** A row takes areas for as long as that makes its most stretched tile less so. */
function bestRow(areas, start, length) {
  let [end, sum, worst] = [start, 0, Infinity];
  for (; end < areas.length; end += 1) {
    sum += areas[end];
    const square = (sum / length) ** 2;
    const stretch = Math.max(areas[start] / square, square / areas[end]);
    if (stretch > worst) break;
    worst = stretch;
  }
  return areas.slice(start, end);
}

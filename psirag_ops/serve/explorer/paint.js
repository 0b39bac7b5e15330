// One frame of the map. Only cells that are on screen and large enough are visited.

import { HEADING, boxOf, childBoxes, clamp, openness } from "./layout.js";
import { caption } from "./tree.js";

const FONT = 'Inter, system-ui, -apple-system, "Segoe UI", sans-serif';
const DETAIL = 56; // a cell narrower than this, in pixels, hides its children
const PIN = 12;
const RIGHT_TO_LEFT = /^\P{L}*[\p{sc=Arabic}\p{sc=Hebrew}]/u;

// Lightness and chroma in OKLCH: of a cell with a heading, a labelled cell, the grain inside it, and text.
const THEMES = {
  dark: { open: [0.235, 0.035], cell: [0.35, 0.075], grain: "#ffffff0c", ink: [0.94, 0.03], lit: "#ffc247" },
  light: { open: [0.925, 0.018], cell: [0.83, 0.06], grain: "#ffffff38", ink: [0.24, 0.06], lit: "#f5a300" },
};

const tone = ([lightness, chroma], hue) =>
  `oklch(${lightness.toFixed(3)} ${chroma.toFixed(3)} ${hue.toFixed(0)})`;

/** Returns the cells that can be clicked, outermost first, and those whose children are wanted, largest first. */
export function paint(context, scene) {
  const frame = { ...scene, context, theme: THEMES[scene.theme], targets: [], wanted: [] };
  frame.warm = new Set(scene.marks.flatMap(({ cell }) => ancestry(cell)));
  // However narrow its tile is, the cell that the user went into shows its children.
  frame.entered = new Set(ancestry(scene.selected).filter((cell) => cell.layer > 0));
  context.clearRect(0, 0, scene.width, scene.height);
  context.textBaseline = "middle";
  context.lineJoin = "round";
  paintChildren(frame, scene.root, scene.world, true);
  if (scene.hovered) outline(frame, scene.hovered, tone(frame.theme.ink, scene.hovered.hue), 1);
  for (const { cell } of scene.marks) outline(frame, cell, frame.theme.lit, 2);
  if (scene.selected?.parent) outline(frame, scene.selected, tone(frame.theme.ink, scene.selected.hue), 2.5);
  paintMarks(frame);
  const wanted = frame.wanted.sort((a, b) => b.area - a.area).map(({ cell }) => cell);
  return { targets: frame.targets, wanted };
}

const ancestry = (cell) => (cell ? [cell, ...ancestry(cell.parent)] : []);

function paintChildren(frame, cell, box, labelled) {
  if (cell.layer === 0 || (Math.sqrt(box.w * box.h) < DETAIL && !frame.entered.has(cell))) return;
  if (!cell.children) return void frame.wanted.push({ cell, area: box.w * box.h });
  childBoxes(cell, box).forEach((inner, place) => {
    const seen =
      inner.x < frame.width && inner.y < frame.height && inner.x + inner.w > 0 && inner.y + inner.h > 0;
    if (seen) (labelled ? paintCell : paintGrain)(frame, cell.children[place], inner);
  });
}

function paintGrain(frame, _cell, box) {
  frame.context.fillStyle = frame.theme.grain;
  trace(frame, box);
  frame.context.fill();
}

function paintCell(frame, cell, box) {
  const { context, theme } = frame;
  const open = frame.entered.has(cell) ? Boolean(cell.children) : openness(cell, box) > 0.5;
  const [lightness, chroma] = open ? theme.open : theme.cell;
  const shade = open ? (cell.depth % 2) * 0.018 : 0;
  const faded = frame.marks.length > 0 && !frame.warm.has(cell);
  const vivid = cell.coloured ? (faded ? 0.62 : frame.marks.length ? 1.3 : 1) : 0.45;
  const dimmed = faded && !open ? (theme.open[0] - lightness) * 0.35 : 0;
  context.fillStyle = tone([lightness + shade + dimmed, chroma * vivid], cell.hue);
  trace(frame, box);
  context.fill();
  frame.targets.push({ cell, box });
  paintChildren(frame, cell, box, open);
  context.fillStyle = tone(theme.ink, cell.hue);
  context.direction = RIGHT_TO_LEFT.test(cell.names[0]) ? "rtl" : "ltr";
  context.globalAlpha = faded ? 0.82 : 1;
  (open ? paintHeading : paintLabel)(frame, cell, box);
  context.globalAlpha = 1;
}

function paintHeading({ context, width }, cell, box) {
  const [left, right] = [Math.max(box.x, 0) + 9, Math.min(box.x + box.w, width) - 9];
  const count = cell.id ? cell.size.toLocaleString("en") : "";
  context.font = `600 12px ${FONT}`;
  context.textAlign = "left";
  const room = right - left - context.measureText(count).width - 12;
  context.fillText(shorten(context, caption(cell), room), left, box.y + HEADING / 2 + 1);
  context.font = `11px ${FONT}`;
  context.textAlign = "right";
  context.globalAlpha *= 0.7;
  context.fillText(count, right, box.y + HEADING / 2 + 1);
}

/** The first keyword in bold, and under it as many of the others as there is room for. */
function paintLabel({ context, width, height }, cell, whole) {
  const box = within(whole, width, height, 0);
  if (box.w < 46 || box.h < 22) return;
  const [first, ...others] = cell.names;
  const size = Math.round(clamp(Math.min(box.w / 10, box.h / 3.5), 10, 16));
  const [room, leading] = [box.w * 0.92 - 5, size * 1.25];
  const most = Math.floor((box.h - 8) / leading);
  const [bold, plain] = [`600 ${size}px ${FONT}`, `${Math.max(10, size - 3)}px ${FONT}`];
  context.font = bold;
  const title = wrap(context, first, room, Math.min(3, most));
  context.font = plain;
  const below = cell.layer ? others.slice(0, 2) : wrap(context, cell.excerpt, Math.min(room, 320), 5);
  const spare = box.w < (cell.layer ? 84 : 180) ? 0 : Math.max(0, most - title.length - 1);
  const lines = [...title, ...below.slice(0, spare).map((line) => shorten(context, line, room))];
  context.textAlign = "center";
  lines.forEach((line, row) => {
    context.font = row < title.length ? bold : plain;
    if (row === title.length) context.globalAlpha *= 0.8;
    context.fillText(line, box.x + box.w / 2, box.y + box.h / 2 + (row - (lines.length - 1) / 2) * leading);
  });
}

const words = new Intl.Segmenter(undefined, { granularity: "word" });
const wrapped = new Map();

function wrap(context, text, room, most) {
  const width = room - (room % 6); // coarse, so that a zoom finds most answers remembered
  const key = `${context.font}|${width}|${most}|${text}`;
  if (!wrapped.has(key)) {
    if (wrapped.size > 20_000) wrapped.clear();
    const lines = [""];
    for (const { segment, isWordLike } of words.segment(text)) {
      const full = isWordLike && lines.at(-1) && context.measureText(lines.at(-1) + segment).width > width;
      if (full && lines.length < most) lines.push(segment);
      else lines[lines.length - 1] += segment;
    }
    wrapped.set(
      key,
      lines.filter(Boolean).map((line) => shorten(context, line.trim(), width)),
    );
  }
  return wrapped.get(key);
}

function shorten(context, text, room) {
  let width = context.measureText(text).width;
  for (let kept = [...text]; width > room && kept.length; width = context.measureText(text).width) {
    kept = kept.slice(0, Math.max(0, Math.min(kept.length - 1, Math.floor((kept.length * room) / width))));
    text = `${kept.join("").trimEnd()}…`;
  }
  return text;
}

/** The part of a box that is on screen, or at most `slack` beyond it. */
function within(box, width, height, slack) {
  const [x, y] = [Math.max(box.x, -slack), Math.max(box.y, -slack)];
  return {
    x,
    y,
    w: Math.min(box.x + box.w, width + slack) - x,
    h: Math.min(box.y + box.h, height + slack) - y,
  };
}

function trace({ context, width, height }, box) {
  const { x, y, w, h } = within(box, width, height, 20); // a canvas loses precision on very large shapes
  context.beginPath();
  if (w > 0 && h > 0) context.roundRect(x, y, w, h, Math.min(8, Math.min(box.w, box.h) / 9));
}

function outline(frame, cell, colour, thickness) {
  Object.assign(frame.context, { strokeStyle: colour, lineWidth: thickness });
  trace(frame, boxOf(cell, frame.world));
  frame.context.stroke();
}

/** A numbered pin on each hit, and an arrow to it from the hit that led there. */
function paintMarks(frame) {
  const { context, theme } = frame;
  const pins = new Map();
  for (const mark of frame.marks) {
    const box = boxOf(mark.cell, frame.world);
    const roomy = box.w > 46 && box.h > 46; // it has a label, which the pin must not cover
    const pin = roomy
      ? { x: box.x + PIN + 6, y: box.y + PIN + 6 }
      : { x: box.x + box.w / 2, y: box.y + box.h / 2 };
    const crowded = () =>
      [...pins.values()].some((other) => Math.hypot(other.x - pin.x, other.y - pin.y) < 2 * PIN);
    const [x, y] = [pin.x, pin.y];
    for (let turn = 1; crowded(); turn += 1) {
      Object.assign(pin, { x: x + Math.cos(turn) * turn * 2, y: y + Math.sin(turn) * turn * 2 });
    }
    pins.set(mark.cell, pin);
  }
  for (const { cell, from, link } of frame.marks) {
    if (pins.has(from)) paintArrow(frame, pins.get(from), pins.get(cell), link);
  }
  Object.assign(context, { font: `700 12px ${FONT}`, textAlign: "center" });
  for (const { cell, rank } of frame.marks.toReversed()) {
    const { x, y } = pins.get(cell);
    const radius = rank ? PIN : PIN / 2;
    Object.assign(context, { fillStyle: theme.lit, shadowColor: theme.lit, shadowBlur: 18 });
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    context.fill();
    Object.assign(context, { fillStyle: "#241a00", shadowBlur: 0 });
    context.fillText(String(rank ?? ""), x, y + 0.5);
    frame.targets.push({ cell, box: { x: x - radius, y: y - radius, w: 2 * radius, h: 2 * radius } });
  }
}

function paintArrow({ context, theme }, from, to, name) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  if (Math.hypot(dx, dy) < 3 * PIN) return;
  const bend = { x: from.x + dx / 2 + dy / 5, y: from.y + dy / 2 - dx / 5 };
  const angle = Math.atan2(to.y - bend.y, to.x - bend.x);
  const back = (point, by, turn = 0) => [
    point[0] - by * Math.cos(angle + turn),
    point[1] - by * Math.sin(angle + turn),
  ];
  const tip = back([to.x, to.y], PIN + 3);
  Object.assign(context, { strokeStyle: theme.lit, fillStyle: theme.lit, lineWidth: 2 });
  context.beginPath();
  context.moveTo(from.x, from.y);
  context.quadraticCurveTo(bend.x, bend.y, ...back(tip, 6));
  context.stroke();
  context.beginPath();
  for (const corner of [tip, back(tip, 11, 0.42), back(tip, 11, -0.42)]) context.lineTo(...corner);
  context.fill();
  Object.assign(context, { font: `600 11px ${FONT}`, textAlign: "center", lineWidth: 1 });
  const text = shorten(context, name, 170);
  const [x, y, w] = [
    from.x + dx / 2 + dy / 10,
    from.y + dy / 2 - dx / 10,
    context.measureText(text).width + 18,
  ];
  if (Math.hypot(dx, dy) < w + 6 * PIN) return; // the name would hide the arrow
  context.fillStyle = tone([theme.open[0], 0.02], 80);
  context.beginPath();
  context.roundRect(x - w / 2, y - 11, w, 22, 11);
  context.fill();
  context.stroke();
  context.fillStyle = tone([theme.ink[0], 0.08], 80);
  context.fillText(text, x, y + 0.5);
}

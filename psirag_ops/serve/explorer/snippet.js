// The part of a passage where the query's words stand thickest, with those words marked.

import { element } from "./dom.js";

const [LENGTH, LEAD] = [220, 40]; // characters in all, and before the first mark
const STEM = 5; // letters that must agree, so that "leaking" marks "leaks"
const COMMON =
  /^(?:the|and|for|are|was|were|who|what|when|where|which|how|why|does|did|with|from|that|this|has)$/;
const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });

function words(text) {
  const fold = (word) => word.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  return [...segmenter.segment(text)]
    .filter(
      ({ isWordLike, segment }) => isWordLike && !/^[a-z]{1,2}$/.test(segment) && !COMMON.test(fold(segment)),
    )
    .map(({ segment, index }) => ({
      stem: /\d/.test(segment)
        ? fold(segment)
        : fold(segment)
            .replace(/(?<=...)(?:ing|ed|s)$/, "")
            .slice(0, STEM),
      start: index,
      end: index + segment.length,
    }));
}

export function snippet(text, query) {
  const wanted = new Set(words(query).map(({ stem }) => stem));
  const marks = words(text).filter(({ stem }) => wanted.has(stem));
  const from = (first) =>
    marks.filter(({ start, end }) => start >= first.start && end <= first.start + LENGTH - LEAD);
  const variety = (first) => new Set(from(first).map(({ stem }) => stem)).size;
  const best = marks.reduce((one, other) => (variety(other) > variety(one) ? other : one), marks[0]);
  let at =
    best?.start > LEAD ? Math.min(best.start, text.indexOf(" ", best.start - LEAD) + 1 || best.start) : 0;
  const [last, parts] = [at + LENGTH, [at > 0 && "…"]];
  for (const { start, end } of marks.filter((mark) => mark.start >= at && mark.end <= last)) {
    parts.push(text.slice(at, start), element("mark", text.slice(start, end)));
    at = end;
  }
  return [...parts, text.slice(at, last), last < text.length && "…"];
}

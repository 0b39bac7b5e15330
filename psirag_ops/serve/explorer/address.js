// The search and the selected node, kept in the page's address so that reloading, sharing and Back all work.
// They follow the `#`, so no server or proxy logs them.

const PARTS = ["query", "mode", "where", "k", "node"];

export function read() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(PARTS.map((part) => [part, given.get(part) ?? ""]));
}

export function write(changes, { replace = false } = {}) {
  const parts = Object.entries({ ...read(), ...changes }).filter(([, value]) => value);
  const hash = String(new URLSearchParams(parts));
  if (hash === location.hash.slice(1)) return;
  history[replace ? "replaceState" : "pushState"](null, "", hash ? `#${hash}` : location.pathname);
}

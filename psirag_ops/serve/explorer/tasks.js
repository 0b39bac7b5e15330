// Requests under way. Each has a name, shows that the page is waiting, and shows its failure until that is over.

import { byId } from "./dom.js";

const running = new Map();
const failures = new Map();
let needsKey;

export const whenKeyIsNeeded = (handler) => (needsKey = handler);

export function cancel(name) {
  running.get(name)?.abort();
  running.delete(name);
  failures.delete(name);
  show();
}

/** Run `work(signal)` in place of the earlier task of this name. `failed(error)` can undo what it began. */
export async function task(name, work, failed) {
  running.get(name)?.abort();
  const own = running.set(name, new AbortController()).get(name);
  if (name !== "status") failures.delete(name); // a poll's failure stays until one succeeds, or it would flicker
  show();
  try {
    await work(own.signal);
    if (!own.signal.aborted) failures.delete(name);
    // The server answers again, so no failure to reach it holds any longer.
    for (const [other, error] of failures)
      if (name === "status" && error.status !== 422) failures.delete(other);
  } catch (error) {
    if (own.signal.aborted) return;
    failed?.(error);
    if (error.status === 401) needsKey(error);
    else failures.set(name, error);
  } finally {
    if (running.get(name) === own) running.delete(name);
    show();
  }
}

function show() {
  const error = [...failures.values()].at(-1);
  Object.assign(byId("notice"), { hidden: !error, textContent: error?.message ?? "" });
  byId("busy").hidden = [...running.keys()].every((name) => name === "status");
}

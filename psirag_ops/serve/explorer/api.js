// The server's HTTP API. Paths are relative, so the explorer also works below a proxy's prefix.

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const key = {
  get: () => sessionStorage.getItem("psirag-key"),
  set: (value) => sessionStorage.setItem("psirag-key", value),
  forget: () => sessionStorage.removeItem("psirag-key"),
};

async function send(path, body, signal) {
  const headers = key.get() ? { Authorization: `Bearer ${key.get()}` } : {};
  const options = body
    ? {
        method: "POST",
        body: JSON.stringify(body),
        headers: { ...headers, "Content-Type": "application/json" },
      }
    : { headers };
  const response = await fetch(path, { ...options, signal }).catch((error) => {
    throw signal?.aborted ? error : new ApiError(0, "the server did not answer; is it still running?");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.detail ?? `the server answered ${response.status}`);
}

export async function call(path, body, signal) {
  return (await send(path, body, signal)).json();
}

/** Server-sent events, as [name, data]. EventSource can neither post nor send a key. */
export async function* events(path, body, signal) {
  const reader = (await send(path, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const blocks = (rest + part.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const [, name, data] = block.match(/^event: (\w+)\ndata: (.*)$/s);
      if (name === "error") throw new ApiError(503, JSON.parse(data).detail);
      yield [name, JSON.parse(data)];
    }
  }
}

// Calls to the server. The key is kept for this tab only.

export const key = {
  get: () => sessionStorage.getItem("key") ?? "",
  set: (value) => sessionStorage.setItem("key", value),
};

export async function call(path, body) {
  const headers = { Authorization: `Bearer ${key.get()}`, "OpenAI-Beta": "responses_multi_agent=v1" };
  const request = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const response = await fetch(path, request).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const data = await response.json().catch(() => ({}));
  if (response.ok) return data;
  const message = data.error?.message ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

// Calls `step` until `signal` aborts, waiting as many milliseconds as it returns. The result polls at once.
export function poll(signal, step, onError) {
  let timer;
  async function again() {
    const wait = await step().catch((error) => (onError(error), 3000));
    clearTimeout(timer);
    if (!signal.aborted) timer = setTimeout(again, document.hidden ? 10_000 : wait);
  }
  signal.addEventListener("abort", () => clearTimeout(timer));
  document.addEventListener("visibilitychange", again, { signal });
  again();
  return again;
}

// The server. Addresses are relative, so the console also works under a proxy's prefix.

import { MEDIA_TYPE, pack, unpack } from "./packing.js";
import { $ } from "./page.js";

const KEY = "geocluster-key";

export function askForKey(note = "") {
  $("key-note").textContent = note;
  $("key-dialog").showModal();
}

/** The key lasts as long as the tab, and travels only in a header. */
export function useKey(key) {
  sessionStorage.setItem(KEY, key.trim());
}

export async function call(path, init = {}) {
  const key = sessionStorage.getItem(KEY);
  const headers = { ...init.headers, ...(key && { authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...init, headers }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.status === 401) {
    askForKey(key ? "The server refused that key." : "This server needs a key.");
    throw new Error("Enter a key to use this server.");
  }
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw new Error(problem.detail ?? `The server answered ${response.status}.`);
  }
  const type = response.headers.get("content-type");
  if (type === MEDIA_TYPE) return unpack(await response.arrayBuffer());
  return type === "application/json" ? response.json() : response.text();
}

/** The columns of the answer, and the milliseconds that it took. */
export async function query(request) {
  const body = await pack(request);
  const start = performance.now();
  const answer = await call("query", { method: "POST", body, headers: { "content-type": MEDIA_TYPE } });
  return { ...answer, milliseconds: performance.now() - start };
}

/** The same query for a shell. It names the key's variable, so that it is safe to share. */
export function asCurl(request) {
  const quoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;
  const key = sessionStorage.getItem(KEY) ? ' -H "Authorization: Bearer $GEOCLUSTER_API_KEY"' : "";
  return `curl ${quoted(new URL("query", location).href)}${key} -d ${quoted(JSON.stringify(request))}`;
}

/** The points and the batches that the engine has run, for all its clients. */
export async function engineTotals() {
  const metrics = await call("metrics");
  const total = (name) => Number(metrics.match(new RegExp(`^geocluster_batch_points_${name} (.+)$`, "m"))[1]);
  return { points: total("sum"), batches: total("count") };
}

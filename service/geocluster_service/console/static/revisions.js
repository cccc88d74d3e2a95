// Keeping a drawing up with its index's edits, at a pace that leaves the server and the page time for queries.

import { call } from "./api.js";
import { oneAtATime } from "./page.js";

// The rest after a drawing: at least this long, and this many times as long as it took to fetch and show.
const LEAST_REST_MILLISECONDS = 1000;
const REST_PER_DRAWING = 3;

/** Whether an answer's rows are a drawing's. */
export const sameRevision = (answer, drawing) =>
  answer.job === drawing.job && answer.revision === drawing.revision;

/** A function that fetches an index's drawing for `show`. After its rest it does so only if it is `wanted()`. */
export function redrawing(name, wanted, show) {
  let rested = 0;
  return oneAtATime(async () => {
    await new Promise((resolve) => setTimeout(resolve, rested - performance.now()));
    if (!wanted()) return;
    const start = performance.now();
    try {
      show(await call(`index/${name}/drawing`));
    } finally {
      const end = performance.now();
      rested = end + Math.max(LEAST_REST_MILLISECONDS, REST_PER_DRAWING * (end - start));
    }
  });
}

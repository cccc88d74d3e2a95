// What the console asks of an index: about one point, or about a batch.

import { query } from "./api.js";
import { rounded } from "./page.js";

/** The k nearest shapes of a point and, with `probes`, the one that learned mode finds. */
export async function askAt({ name, info }, point, k, probes) {
  const request = { index: name, points: [point], k, fields: ["closest", "properties"] };
  const [exact, learned] = await exactAndLearned({ ...request, text_ids: true }, probes);
  const answer = {
    point,
    request,
    job: exact.job,
    revision: exact.revision,
    milliseconds: exact.milliseconds,
    matches: matchesOf(exact, info),
  };
  return learned
    ? { ...answer, learned: matchesOf(learned, info)[0], missed: missed(exact, learned, 0) }
    : answer;
}

/** The closest point to each of many, or null in an empty index, and, with `probes`, whether learned mode missed it. */
export async function askMany({ name }, points, probes) {
  const [exact, learned] = await exactAndLearned({ index: name, points, fields: ["closest"] }, probes);
  return {
    milliseconds: exact.milliseconds,
    closest: points.map((point, at) => (exact.rows[at] < 0 ? null : closestOf(exact, at, point.length))),
    misses: learned && points.map((_, at) => missed(exact, learned, at)),
  };
}

/** One after the other, so that the exact query's time is its own, and both of the same revision. */
async function exactAndLearned(request, probes) {
  if (!probes) return [await query(request), null];
  const exact = await query({ ...request, hold: true });
  const { version, revision } = exact;
  return [exact, await query({ ...request, k: 1, mode: "learned", probes, version, revision })];
}

/** A shape that ties with the nearest is no miss. */
const missed = (exact, learned, at) => learned.distances[at] > exact.distances[at];

const closestOf = ({ closest }, at, dimensions) => [
  ...closest.subarray(at * dimensions, (at + 1) * dimensions),
];

function matchesOf(answer, info) {
  return [...answer.rows.filter((row) => row >= 0)].map((row, at) => ({
    row,
    id: answer.labels.ids[answer.distinct.indexOf(row)],
    properties: answer.labels.properties[answer.distinct.indexOf(row)],
    distance: withUnit(answer.distances[at], info.unit),
    closest: closestOf(answer, at, info.dimensions),
  }));
}

function withUnit(distance, unit) {
  if (unit !== "metre") return `${rounded(distance)} ${unit ?? ""}`.trim();
  return distance < 10_000 ? `${rounded(distance)} m` : `${rounded(distance / 1000)} km`;
}

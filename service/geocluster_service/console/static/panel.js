// The words and figures around the map.

import { asCurl, engineTotals } from "./api.js";
import { $, counted, element, rounded } from "./page.js";

const LONGEST_TEXT = 200;
const METRICS = { l2: "Euclidean", l1: "L1", linf: "L∞" };
const CAPTIONS = {
  k: (k) => counted(k, "shape"),
  depth: (depth) => `${Math.round(100 * depth)}%`,
  level: (level) => (level ? `level ${level}` : "off"),
  probes: (probes) => (probes ? counted(probes, "probe") : "off"),
};

export const setting = (name) => $(name).valueAsNumber;

export function showSettings() {
  for (const [name, caption] of Object.entries(CAPTIONS))
    $(name).nextElementSibling.value = caption(setting(name));
}

export function showIndex({ name, version, revision, info, drawn, levels }) {
  const solid = info.dimensions === 3;
  $("summary").textContent = [
    `version ${version}`,
    ...(revision ? [`revision ${revision}`] : []),
    counted(info.shapes, "shape"),
    counted(info.pieces, "piece") + (drawn < info.pieces ? ` (${drawn.toLocaleString("en")} drawn)` : ""),
    info.crs ?? `${info.dimensions}D`,
    info.geographic || info.mercator ? "geodesic" : METRICS[info.metric],
    info.bytes < 1e6 ? `${rounded(info.bytes / 1e3, 3)} kB` : `${rounded(info.bytes / 1e6, 3)} MB`,
  ].join("  ·  ");
  const drag = solid ? "Drag to orbit  ·  Shift-drag to pan" : "Drag to pan";
  $("hint").textContent = `${drag}  ·  Scroll to zoom  ·  Click to pin or release the point`;
  $("depth-row").hidden = !solid;
  $("level").max = levels;
  document.body.dataset.index = name;
  showSettings();
}

export function showAnswer(answer, camera, pinned) {
  $("point").textContent = answer ? (pinned ? "pinned at " : "") + answer.point.join(", ") : "";
  $("matches").replaceChildren(...(answer?.matches ?? []).map((match) => listed(match, camera)));
  $("verdict").textContent = verdict(answer);
  $("verdict").classList.toggle("missed", Boolean(answer?.missed));
  showCommand(answer ? asCurl(answer.request) : "");
  if (answer) $("latency").textContent = `${answer.milliseconds.toFixed(1)} ms`;
}

/** A command that has been copied stays selected, and marked so, until it changes. */
function showCommand(command) {
  $("copy").hidden = !command;
  if (command === $("curl").textContent) return;
  $("curl").textContent = command;
  $("copy").textContent = "Copy as curl";
}

export function showBatch(batch) {
  $("batch").hidden = $("clear").hidden = !batch;
  if (!batch) return;
  const { closest, milliseconds, misses } = batch;
  const right = misses && (100 * misses.filter((miss) => !miss).length) / misses.length;
  $("batch").textContent =
    `${counted(closest.length, "point")} in ${milliseconds.toFixed(1)} ms.` +
    (misses ? ` Learned mode got ${right.toFixed(1)}% right.` : "");
}

let totals = { points: 0, batches: 0 };

/** The mean size of the batches that the engine has run since this was last called. */
export async function showServerBatch() {
  const before = totals;
  totals = await engineTotals();
  const batches = totals.batches - before.batches;
  if (batches > 0) $("server-batch").textContent = rounded((totals.points - before.points) / batches, 3);
}

/** Browsers keep the clipboard from pages served without TLS. There the command is left selected. */
export async function copyCurl() {
  getSelection().selectAllChildren($("curl"));
  await navigator.clipboard?.writeText($("curl").textContent);
  $("copy").textContent = navigator.clipboard ? "Copied" : "Press Ctrl+C";
}

function verdict(answer) {
  if (!answer) return "Move the pointer over the shapes.";
  const { matches, learned, missed } = answer;
  if (!matches.length) return "The index has no shapes.";
  if (missed) return `Learned mode misses${learned ? `: ${text(learned.id)}, at ${learned.distance}` : "."}`;
  return learned ? "Learned mode finds the nearest too." : "";
}

function listed({ id, distance, closest, properties }, camera) {
  const known = Object.entries(properties).filter(([, value]) => value !== null);
  return element(
    "li",
    element("b", text(id)),
    element("data", distance),
    element("small", known.map(([name, value]) => `${text(name)}: ${text(value)}`).join("  ·  ")),
    element("small", `closest at ${camera.tidy(closest).join(", ")}`),
  );
}

function text(value) {
  const whole = typeof value === "string" ? value : JSON.stringify(value);
  return whole.length > LONGEST_TEXT ? `${whole.slice(0, LONGEST_TEXT)}…` : whole;
}

// The answer at the pointer, on a canvas of its own so that moving the pointer never repaints the shapes.

import { EXACT, GROUND, LEARNED, PLAIN, css } from "./colours.js";
import { blank } from "./page.js";
import { sameRevision } from "./revisions.js";
import { CORNERS } from "./scene.js";

// A larger shape would be slow to highlight. Its closest point is still shown.
const MOST_MARKS = 4000;

export function paintAnswer(canvas, camera, drawing, answer) {
  const context = blank(canvas);
  if (!answer) return;
  context.lineCap = context.lineJoin = "round";
  const pixelOf = (place) => camera.pixelOf(camera.toLocal(place));
  const from = pixelOf(answer.point);
  const shown = answer.matches.map((match, rank) => [match, rank ? PLAIN : EXACT]).reverse();
  if (answer.missed && answer.learned) shown.splice(-1, 0, [answer.learned, LEARNED]);
  // Rows shift with each edit, so those of another revision would name other shapes.
  const highlights = drawing.info.shapes > 1 && sameRevision(answer, drawing);
  for (const [match, colour] of shown) {
    if (highlights) highlight(context, camera, drawing, match.row, colour);
    const link = polygons([[from, pixelOf(match.closest)]]);
    stroke(context, link, GROUND, 3);
    context.setLineDash([2, 5]);
    stroke(context, link, colour, 1.6);
    context.setLineDash([]);
    disc(context, pixelOf(match.closest), 4.5, colour);
  }
  disc(context, from, 6, PLAIN);
  const [nearest] = answer.matches;
  if (nearest) label(context, nearest.distance, from, pixelOf(nearest.closest));
}

function highlight(context, camera, drawing, row, colour) {
  const [triangles, segments, dots] = Object.keys(CORNERS).map((kind) => marksOf(camera, drawing, kind, row));
  context.fillStyle = css(colour, (camera.solid ? 0.6 : 0.3) * (colour === PLAIN ? 0.5 : 1));
  context.fill(polygons(triangles.map(clockwise)));
  stroke(context, polygons(segments), colour, colour === PLAIN ? 1.8 : 3);
  for (const [at] of dots) disc(context, at, 3, colour);
}

/** One shape's marks, as the pixels of their corners. The drawing lists marks by row. */
function marksOf(camera, drawing, kind, row) {
  const [rows, size, { dimensions }] = [drawing[`${kind}.rows`], CORNERS[kind], drawing.info];
  const first = firstAtLeast(rows, row);
  const count = firstAtLeast(rows, row + 1) - first;
  const pixelOf = (corner) =>
    camera.pixelOf(drawing[kind].subarray(corner * dimensions, (corner + 1) * dimensions));
  return Array.from({ length: count > MOST_MARKS ? 0 : count }, (_, mark) =>
    Array.from({ length: size }, (_, corner) => pixelOf((first + mark) * size + corner)),
  );
}

function firstAtLeast(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** In one path, triangles that turn opposite ways would cancel where they overlap. */
function clockwise([a, b, c]) {
  return (b[0] - a[0]) * (c[1] - a[1]) > (b[1] - a[1]) * (c[0] - a[0]) ? [a, b, c] : [a, c, b];
}

function polygons(marks) {
  const path = new Path2D();
  for (const [start, ...rest] of marks) {
    path.moveTo(...start);
    for (const corner of rest) path.lineTo(...corner);
  }
  return path;
}

function stroke(context, path, colour, width) {
  Object.assign(context, { strokeStyle: css(colour), lineWidth: width });
  context.stroke(path);
}

function disc(context, [x, y], radius, colour) {
  const path = new Path2D();
  path.arc(x, y, radius, 0, 2 * Math.PI);
  context.fillStyle = css(colour);
  context.fill(path);
  stroke(context, path, GROUND, 2);
}

/** Beside the point, on the side away from its nearest shape. */
function label(context, text, [x, y], [shapeX]) {
  Object.assign(context, { font: "600 13px Inter, system-ui, sans-serif", textBaseline: "middle" });
  const width = context.measureText(text).width + 14;
  const left = shapeX > x ? x - 13 - width : x + 13;
  context.fillStyle = css(GROUND, 0.88);
  context.roundRect(left, y - 12, width, 24, 6);
  context.fill();
  context.fillStyle = css(EXACT);
  context.fillText(text, left + 7, y + 1);
}

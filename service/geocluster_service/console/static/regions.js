// The tree's regions, behind the shapes. The server routes every pixel, so critics of any form are drawn right.

import { call } from "./api.js";
import { ancestors, colourOf } from "./colours.js";
import { blank } from "./page.js";

const MOST_PIXELS = 1024;
const [INSIDE_ALPHA, BORDER_ALPHA] = [30, 105];

/**
 * The deepest region of each pixel of the view. In 3D the view is a cut through space at `depth`.
 * It is null if the server's regions are no longer the drawing's.
 */
export async function fetchCut(drawing, camera, depth) {
  const corners = [
    [0, 0],
    [camera.width, 0],
    [0, camera.height],
  ].map(([x, y]) => camera.placeAt(x, y, depth));
  const [corner, ...ends] = corners;
  const [across, down] = ends.map((end) => end.map((value, axis) => value - corner[axis]));
  const shrink = Math.min(1, MOST_PIXELS / Math.max(camera.width, camera.height));
  const [width, height] = [camera.width, camera.height].map((side) => Math.max(1, Math.floor(side * shrink)));
  const window = JSON.stringify({ corner, across, down, width, height });
  const { slots, training } = await call(`index/${drawing.name}/regions?${new URLSearchParams({ window })}`);
  return training === drawing.training ? { slots, width, height, corners, training } : null;
}

/** A cut as a picture of the regions at a level. */
export function picture({ slots, width, height, corners }, drawing, level) {
  const ancestor = ancestors(drawing, level);
  const palette = Array.from(ancestor, colourOf);
  const pixels = new Uint8ClampedArray(slots.length * 4);
  const differ = (at, other) => other >= 0 && ancestor[slots[at]] !== ancestor[slots[other]];
  for (let at = 0; at < slots.length; at++) {
    const border = differ(at, at - width) || (at % width > 0 && differ(at, at - 1));
    [pixels[4 * at], pixels[4 * at + 1], pixels[4 * at + 2]] = palette[slots[at]];
    pixels[4 * at + 3] = border ? BORDER_ALPHA : INSIDE_ALPHA;
  }
  const image = new OffscreenCanvas(width, height);
  image.getContext("2d").putImageData(new ImageData(pixels, width), 0, 0);
  return { image, corners };
}

/** A picture stays where it was cut, so it moves with the shapes until the next one arrives. */
export function paintRegions(canvas, camera, backdrop) {
  const context = blank(canvas);
  if (!backdrop) return;
  const [[x, y], right, below] = backdrop.corners.map((corner) => camera.pixelOf(camera.toLocal(corner)));
  context.transform(right[0] - x, right[1] - y, below[0] - x, below[1] - y, x, y);
  context.drawImage(backdrop.image, 0, 0, 1, 1);
}

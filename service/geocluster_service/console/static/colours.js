// Colours as [red, green, blue]. The two for answers are also in style.css.

export const SHAPE = [122, 148, 190];
export const EXACT = [62, 224, 192];
export const LEARNED = [255, 180, 84];
export const PLAIN = [228, 235, 245];
export const GROUND = [11, 17, 27];

export const css = (colour, alpha = 1) => `rgb(${colour.join(" ")} / ${alpha})`;

/** For each of the tree's slots, its ancestor at a level, counted from 1. */
export function ancestors({ lineage, levels }, level) {
  const slots = lineage.length / levels;
  return lineage.subarray((level - 1) * slots, level * slots);
}

/** Hues a golden angle apart, so that siblings differ. */
export function colourOf(slot) {
  const hue = 0.58 + slot * 0.381966;
  return [0, 1 / 3, 2 / 3].map((primary) => 165 + 75 * Math.cos(2 * Math.PI * (hue - primary)));
}

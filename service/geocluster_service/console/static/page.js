// Small helpers for the page. What users wrote only ever goes in as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const rounded = (value, digits = 4) =>
  value.toLocaleString("en", { maximumSignificantDigits: digits });

export function report(error) {
  $("error").textContent = error?.message ?? "";
}

/** An event handler whose failure is shown on the page. */
export const reporting = (handler) => async (event) => {
  try {
    await handler(event);
  } catch (error) {
    report(error);
  }
};

/** Run `task` when asked, but one at a time: however often it is asked meanwhile, it runs once more. */
export function oneAtATime(task) {
  const run = reporting(task);
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted) {
      wanted = false;
      await run();
    }
    running = false;
  };
}

/** Run `paint` before the next frame, once. */
export const nextFrame = (paint) => oneAtATime(() => new Promise(requestAnimationFrame).then(paint));

/** Give a canvas one pixel for each of the screen's, and return how many that is to a CSS pixel. */
export function sharpen(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  return devicePixelRatio;
}

/** A canvas's 2D context, blank and in CSS pixels. */
export function blank(canvas) {
  const ratio = sharpen(canvas);
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(ratio, ratio);
  return context;
}

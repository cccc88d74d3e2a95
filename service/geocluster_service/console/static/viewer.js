// One index on show: its view, its regions and the answer at the pointer.

import { Camera } from "./camera.js";
import { EXACT, LEARNED } from "./colours.js";
import { paintAnswer } from "./overlay.js";
import { $, nextFrame, oneAtATime, report } from "./page.js";
import { setting, showAnswer, showBatch, showIndex } from "./panel.js";
import { askAt, askMany } from "./questions.js";
import { fetchCut, paintRegions, picture } from "./regions.js";

const SETTLE_MILLISECONDS = 120;
const MOST_LINKS = 10_000;

export class Viewer {
  #open = true;
  #pinned = false;
  #point;
  #answer;
  #cut;
  #backdrop;
  #moving;

  /** `outdated()` is called when the server answers from another version than the one drawn. */
  constructor(scene, drawing, outdated) {
    showIndex(drawing);
    Object.assign(this, { scene, drawing, outdated, camera: new Camera($("map"), drawing) });
    scene.show(drawing);
    showAnswer(null);
    this.clearBatch();
    this.showLevel();
  }

  /** Answers that are still on their way are dropped. */
  close() {
    this.#open = false;
  }

  move(change) {
    change(this.camera);
    this.#paint();
    clearTimeout(this.#moving);
    this.#moving = setTimeout(() => {
      this.#moving = null;
      this.#paint();
      this.#recut();
    }, SETTLE_MILLISECONDS);
  }

  hover(x, y) {
    if (!this.#pinned) this.#pointAt([x, y]);
  }

  pin(x, y) {
    this.#pinned = !this.#pinned;
    this.#pointAt([x, y]);
  }

  /** The point keeps its place on the screen, and moves to the plane that the slider sets. */
  showDepth() {
    if (this.#point) this.#pointAt(this.camera.pixelOf(this.camera.toLocal(this.#point)));
    this.#recut();
  }

  showLevel() {
    this.scene.tint(setting("level"));
    this.#repicture();
    this.#recut();
  }

  ask = oneAtATime(async () => {
    if (!this.#point) return;
    const answer = await askAt(this.drawing, this.#point, setting("k"), setting("probes"));
    if (!this.#open) return;
    if (answer.job !== this.drawing.job) return this.outdated();
    report(null);
    showAnswer((this.#answer = answer), this.camera, this.#pinned);
    this.#paintAnswer();
  });

  /** Ask about random points of the data's box in one request, and link each to its closest point. */
  async scatter(count) {
    const [low, high] = this.drawing.info.bounds;
    const random = () => low.map((least, axis) => least + Math.random() * (high[axis] - least));
    const points = Array.from({ length: count }, random);
    const batch = await askMany(this.drawing, points, setting("probes"));
    if (!this.#open) return;
    const shown = points.slice(0, MOST_LINKS);
    this.scene.link(
      shown.flatMap((point, at) => [point, batch.closest[at]].map((end) => this.camera.toLocal(end))),
      shown.flatMap((_, at) => Array(2).fill(batch.misses?.[at] ? LEARNED : EXACT)),
    );
    showBatch(batch);
    this.#paint();
  }

  clearBatch() {
    this.scene.link([], []);
    showBatch(null);
    this.#paint();
  }

  #pointAt(pixel) {
    const point = this.camera.placeAt(...pixel, setting("depth"));
    if (this.camera.holds(point)) this.#point = this.camera.tidy(point);
    this.ask();
  }

  #recut = oneAtATime(async () => {
    if (!this.#open || !setting("level")) return;
    this.#cut = await fetchCut(this.drawing, this.camera, setting("depth"));
    this.#repicture();
  });

  #repicture() {
    if (!this.#open) return;
    this.#backdrop = this.#cut && setting("level") && picture(this.#cut, this.drawing, setting("level"));
    this.#paint();
  }

  #paint = nextFrame(() => {
    if (!this.#open) return;
    paintRegions($("regions"), this.camera, this.#backdrop);
    if (this.#moving) this.scene.follow(this.camera);
    else this.scene.paint(this.camera);
    paintAnswer($("overlay"), this.camera, this.drawing, this.#answer);
  });

  #paintAnswer = nextFrame(
    () => this.#open && paintAnswer($("overlay"), this.camera, this.drawing, this.#answer),
  );
}

// One index on show: its view, its regions and the answer at the pointer.

import { call } from "./api.js";
import { Camera } from "./camera.js";
import { EXACT, LEARNED } from "./colours.js";
import { paintAnswer } from "./overlay.js";
import { $, nextFrame, oneAtATime, report } from "./page.js";
import { setting, showAnswer, showBatch, showIndex } from "./panel.js";
import { askAt, askMany } from "./questions.js";
import { fetchCut, paintRegions, picture } from "./regions.js";
import { redrawing, sameRevision } from "./revisions.js";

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
  // The points of the last batch that are linked to their shapes.
  #linked;
  // Whether the server is known to have moved on from the drawing, and what then fetches another.
  #behind = false;
  #redraw;

  /** `outdated()` is called when the server answers from another version than the one drawn. */
  constructor(scene, drawing, outdated) {
    $("depth").value = 0;
    showIndex(drawing);
    Object.assign(this, { scene, drawing, outdated, camera: new Camera($("map"), drawing) });
    this.#redraw = redrawing(
      drawing.name,
      () => this.#open && this.#behind && !document.hidden,
      (later) => this.#show(later),
    );
    scene.show(drawing);
    showAnswer(null);
    this.clearBatch();
    this.showLevel();
  }

  /** Answers that are still on their way are dropped. */
  close() {
    this.#open = false;
  }

  /** Notice edits while no question is being asked. */
  async lookForEdits() {
    const { version, revision } = await call(`index/${this.drawing.name}`);
    if (!this.#open || (version === this.drawing.version && revision === this.drawing.revision)) return;
    this.#fallBehind();
    this.ask();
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
    if (!sameRevision(answer, this.drawing)) this.#fallBehind();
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
    this.#link(points.slice(0, MOST_LINKS), batch);
    showBatch(batch);
  }

  clearBatch() {
    this.#link([]);
    showBatch(null);
  }

  #link(points, batch) {
    this.#linked = points;
    const matched = [...points.keys()].filter((at) => batch?.closest[at]);
    this.scene.link(
      matched.flatMap((at) => [points[at], batch.closest[at]].map((end) => this.camera.toLocal(end))),
      matched.flatMap((at) => Array(2).fill(batch.misses?.[at] ? LEARNED : EXACT)),
    );
    this.#paint();
  }

  #relink = oneAtATime(async () => {
    const points = this.#linked;
    if (!points.length) return;
    const batch = await askMany(this.drawing, points, setting("probes"));
    if (this.#open && points === this.#linked) this.#link(points, batch);
  });

  #fallBehind() {
    this.#behind = true;
    this.#redraw();
  }

  /** Another revision, in the same view. An index that was empty when it was opened had no view to keep. */
  #show(drawing) {
    if (!this.#open) return;
    if (drawing.job !== this.drawing.job) return this.outdated();
    const newView = !this.camera.info.pieces;
    const newRegions = newView || drawing.training !== this.drawing.training;
    this.drawing = drawing;
    this.#behind = false;
    if (newView) this.camera = new Camera($("map"), drawing);
    else if (drawing.info.pieces) this.camera.reframe(drawing);
    showIndex(drawing);
    this.scene.show(drawing);
    if (newRegions) this.showLevel();
    else this.scene.tint(setting("level"));
    this.#link(this.#linked);
    this.#relink();
    this.ask();
  }

  #pointAt(pixel) {
    const point = this.camera.placeAt(...pixel, setting("depth"));
    if (this.camera.holds(point)) this.#point = this.camera.tidy(point);
    this.ask();
  }

  #recut = oneAtATime(async () => {
    if (!this.#open || !setting("level")) return;
    this.#cut = await fetchCut(this.drawing, this.camera, setting("depth"));
    if (!this.#cut) this.#fallBehind();
    this.#repicture();
  });

  #repicture() {
    if (!this.#open) return;
    const shown = setting("level") && this.#cut?.training === this.drawing.training;
    this.#backdrop = shown && picture(this.#cut, this.drawing, setting("level"));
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

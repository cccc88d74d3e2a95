// An orthographic view of one drawing. A *place* is in the index's coordinates. A *local* is a place as the
// drawing's corners are given: from the middle of the bounds, in units of their longest side, always in 3D.

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

// In pixels to the longest side. Any closer, and float32 corners would visibly shift.
const LEAST_ZOOM = 40;
const MOST_ZOOM = 3e7;

export class Camera {
  constructor(map, { info, middle, size }) {
    Object.assign(this, { map, info, middle, size, solid: info.dimensions === 3 });
    // Degrees of longitude are drawn as wide as they are at the data's middle.
    this.stretch = [info.geographic ? Math.max(Math.cos((middle[1] * Math.PI) / 180), 0.05) : 1, 1, 1];
    this.fit();
  }

  fit() {
    this.resize();
    this.centre = [0, 0, 0];
    this.#turn(...(this.solid ? [0.6, 1.1] : [0, 0]));
    const half = this.toLocal(this.info.bounds[1]).map((side, axis) => side * this.stretch[axis]);
    const reach = (direction) => Math.max(dot(direction.map(Math.abs), half), 0.01);
    this.zoom = 0.46 * Math.min(this.width / reach(this.right), this.height / reach(this.up));
  }

  /** Take another drawing's locals, and leave every place at its pixel. */
  reframe({ info, middle, size }) {
    const centre = this.placeAt(this.width / 2, this.height / 2, 0);
    Object.assign(this, { info, middle, size, zoom: (this.zoom * size) / this.size });
    this.centre = this.toLocal(centre);
  }

  resize() {
    this.width = this.map.clientWidth;
    this.height = this.map.clientHeight;
  }

  pan(across, down) {
    this.centre = this.#localAt(this.width / 2 - across, this.height / 2 - down, 0);
  }

  orbit(across, down) {
    this.#turn(this.heading - across / 160, clamp(this.tilt - down / 160, 0, Math.PI));
  }

  /** Zoom, keeping what is at one pixel in its place. */
  magnify(factor, x = this.width / 2, y = this.height / 2) {
    const [across, down] = [x - this.width / 2, y - this.height / 2];
    this.pan(-across, -down);
    this.zoom = clamp(this.zoom * factor, LEAST_ZOOM, MOST_ZOOM);
    this.pan(across, down);
  }

  toLocal(place) {
    return [0, 1, 2].map((axis) => (place[axis] - this.middle[axis]) / this.size || 0);
  }

  /** The place under a pixel. In 3D it lies on the plane that faces the viewer, `depth` beyond the centre. */
  placeAt(x, y, depth) {
    const local = this.#localAt(x, y, depth);
    return this.middle.map((middle, axis) => middle + local[axis] * this.size);
  }

  /** A place without the digits that are finer than a tenth of a pixel. */
  tidy(place) {
    const decimals = Math.ceil(Math.log10((10 * this.zoom) / this.size));
    return decimals > 100 ? place : place.map((value) => Number(value.toFixed(Math.max(decimals, 0))));
  }

  /** Whether a place can be asked about: a map shows more than the Earth. */
  holds([longitude, latitude]) {
    return !this.info.geographic || (Math.abs(longitude) <= 180 && Math.abs(latitude) <= 90);
  }

  pixelOf(local) {
    const seen = this.centre.map(
      (centre, axis) => ((local[axis] ?? 0) - centre) * this.stretch[axis] * this.zoom,
    );
    return [this.width / 2 + dot(seen, this.right), this.height / 2 - dot(seen, this.up)];
  }

  /** From a local, less the centre, to WebGL's clip space. Its columns come one after another. */
  matrix() {
    const scales = [
      (2 * this.zoom) / this.width,
      (2 * this.zoom) / this.height,
      1 / (2 + Math.hypot(...this.centre)),
    ];
    const rows = [this.right, this.up, this.away];
    return this.stretch.flatMap((stretch, axis) => rows.map((row, at) => row[axis] * stretch * scales[at]));
  }

  #localAt(x, y, depth) {
    const [right, up] = [(x - this.width / 2) / this.zoom, (this.height / 2 - y) / this.zoom];
    return this.centre.map(
      (centre, axis) =>
        centre +
        (right * this.right[axis] + up * this.up[axis] + depth * this.away[axis]) / this.stretch[axis],
    );
  }

  /** With no tilt the view is straight down the z axis. */
  #turn(heading, tilt) {
    const [sine, cosine] = [Math.sin(heading), Math.cos(heading)];
    Object.assign(this, { heading, tilt });
    this.right = [cosine, sine, 0];
    this.up = [-sine * Math.cos(tilt), cosine * Math.cos(tilt), Math.sin(tilt)];
    this.away = [-sine * Math.sin(tilt), cosine * Math.sin(tilt), -Math.cos(tilt)];
  }
}

// The shapes, in WebGL. They are uploaded once, and painted again only when the view changes.

import { SHAPE, ancestors, colourOf } from "./colours.js";
import { sharpen } from "./page.js";

export const CORNERS = { triangles: 3, segments: 2, dots: 1 };

const VERTEX = `#version 300 es
  layout(location = 0) in vec3 corner;
  layout(location = 1) in vec3 colour;
  uniform mat3 view;
  uniform vec3 centre;
  uniform float dotSize;
  out vec3 place, tint;
  void main() {
    place = corner - centre;
    tint = colour;
    gl_Position = vec4(view * place, 1);
    gl_PointSize = dotSize;
  }`;

const FRAGMENT = `#version 300 es
  precision highp float;
  uniform vec3 light;
  uniform float opacity;
  uniform bool lit;
  in vec3 place, tint;
  out vec4 pixel;
  void main() {
    float shade = 1.0;
    if (lit) {
      vec3 normal = normalize(cross(normalize(dFdx(place)), normalize(dFdy(place))));
      shade = 0.3 + 0.75 * abs(dot(normal, light));
    }
    pixel = vec4(tint * shade, 1) * opacity;
  }`;

export class Scene {
  #layers = new Map();
  #painted;

  constructor(canvas) {
    const gl = (this.gl = canvas.getContext("webgl2"));
    if (!gl) throw new Error("The console needs WebGL 2, which this browser does not offer.");
    const renderer = gl.getExtension("WEBGL_debug_renderer_info")?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER;
    this.accelerated = !/SwiftShader|llvmpipe|Basic Render/.test(gl.getParameter(renderer));
    this.program = gl.createProgram();
    for (const [type, source] of [
      [gl.VERTEX_SHADER, VERTEX],
      [gl.FRAGMENT_SHADER, FRAGMENT],
    ]) {
      const shader = gl.createShader(type);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.enableVertexAttribArray(0);
    gl.enableVertexAttribArray(1);
    gl.enable(gl.BLEND);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
    for (const [name, mode] of Object.entries({
      triangles: "TRIANGLES",
      segments: "LINES",
      dots: "POINTS",
      links: "LINES",
    })) {
      this.#layers.set(name, {
        mode: gl[mode],
        corners: gl.createBuffer(),
        colours: gl.createBuffer(),
        count: 0,
      });
    }
  }

  show(drawing) {
    this.drawing = drawing;
    this.#painted = null;
    for (const kind in CORNERS) this.#place(kind, drawing[kind], drawing.info.dimensions);
  }

  /** Colour the shapes by their clusters at a level, or all alike at level 0. */
  tint(level) {
    const palette = level ? Array.from(ancestors(this.drawing, level), colourOf) : [];
    for (const [kind, size] of Object.entries(CORNERS)) {
      const clusters = this.drawing[`${kind}.clusters`];
      const colours = new Uint8Array(clusters.length * size * 3);
      for (let at = 0; at < colours.length; at += 3) {
        [colours[at], colours[at + 1], colours[at + 2]] = level
          ? palette[clusters[(at / size / 3) | 0]]
          : SHAPE;
      }
      this.#upload(this.#layers.get(kind).colours, colours);
    }
  }

  /** Lines over the shapes: locals in pairs, and a colour for each local. */
  link(ends, colours) {
    this.#place("links", Float32Array.from(ends.flat()), 3);
    this.#upload(this.#layers.get("links").colours, Uint8Array.from(colours.flat()));
  }

  /** Keep up with a moving view. Without a GPU, a flat view slides its last picture until it comes to rest. */
  follow(camera) {
    if (this.accelerated || camera.solid || !this.#painted) return this.paint(camera);
    const [x, y] = camera.pixelOf(this.#painted.centre);
    const shift = `${x - camera.width / 2}px, ${y - camera.height / 2}px`;
    this.gl.canvas.style.transform = `translate(${shift}) scale(${camera.zoom / this.#painted.zoom})`;
  }

  paint(camera) {
    const { gl } = this;
    this.#painted = { centre: camera.centre, zoom: camera.zoom };
    gl.canvas.style.transform = "";
    const uniform = (name) => gl.getUniformLocation(this.program, name);
    const light = camera.away.map(
      (away, axis) => 0.8 * away - 0.5 * camera.up[axis] + 0.33 * camera.right[axis],
    );
    gl.uniform1f(uniform("dotSize"), 2.5 * sharpen(gl.canvas));
    gl.uniformMatrix3fv(uniform("view"), false, camera.matrix());
    gl.uniform3fv(uniform("centre"), camera.centre);
    gl.uniform3fv(uniform("light"), light);
    gl.viewport(0, 0, gl.canvas.width, gl.canvas.height);
    gl[camera.solid ? "enable" : "disable"](gl.DEPTH_TEST);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    for (const { mode, corners, colours, dimensions, count } of this.#layers.values()) {
      gl.uniform1i(uniform("lit"), mode === gl.TRIANGLES && camera.solid);
      gl.uniform1f(uniform("opacity"), mode === gl.TRIANGLES && !camera.solid ? 0.25 : 1);
      gl.bindBuffer(gl.ARRAY_BUFFER, corners);
      gl.vertexAttribPointer(0, dimensions, gl.FLOAT, false, 0, 0);
      gl.bindBuffer(gl.ARRAY_BUFFER, colours);
      gl.vertexAttribPointer(1, 3, gl.UNSIGNED_BYTE, true, 0, 0);
      if (count) gl.drawArrays(mode, 0, count);
    }
  }

  #place(name, corners, dimensions) {
    const layer = Object.assign(this.#layers.get(name), { dimensions, count: corners.length / dimensions });
    this.#upload(layer.corners, corners);
  }

  #upload(buffer, array) {
    this.gl.bindBuffer(this.gl.ARRAY_BUFFER, buffer);
    this.gl.bufferData(this.gl.ARRAY_BUFFER, array, this.gl.STATIC_DRAW);
  }
}

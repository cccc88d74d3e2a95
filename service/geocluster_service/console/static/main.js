// Chooses the index on show, and connects the page's controls to it.

import { askForKey, call, useKey } from "./api.js";
import { watchGestures } from "./gestures.js";
import { $, oneAtATime, report, reporting } from "./page.js";
import { copyCurl, showServerBatch, showSettings } from "./panel.js";
import { Scene } from "./scene.js";
import { watchForFiles } from "./upload.js";
import { Viewer } from "./viewer.js";

const POLL_MILLISECONDS = 2000;

let scene;
let viewer;

/** Show the index that the address names, or else the first. */
const load = oneAtATime(async () => {
  const names = (await call("index")).indexes.map(({ name }) => name);
  const name = [location.hash.slice(1), "default", ...names].find((wanted) => names.includes(wanted));
  report(null);
  $("index").replaceChildren(...names.map((each) => new Option(each, each, false, each === name)));
  $("index").hidden = !name;
  $("empty").hidden = Boolean(name);
  $("summary").textContent = name ? `Drawing ${name}…` : "";
  viewer?.close();
  viewer = null;
  delete document.body.dataset.index;
  if (!name) return;
  const drawing = await call(`index/${name}/drawing`);
  viewer = new Viewer((scene ??= new Scene($("scene"))), drawing, load);
});

function show(name) {
  history.replaceState(null, "", `#${name}`);
  return load();
}

const move = (change) => viewer?.move(change);

watchForFiles(show);
watchGestures($("map"), {
  hover: (x, y) => viewer?.hover(x, y),
  pin: (x, y) => viewer?.pin(x, y),
  drag: (across, down, plain) =>
    move((camera) => camera[plain && camera.solid ? "orbit" : "pan"](across, down)),
  magnify: (...how) => move((camera) => camera.magnify(...how)),
});
$("scene").addEventListener("webglcontextlost", () => report(new Error("WebGL was lost. Reload the page.")));
new ResizeObserver(() => move((camera) => camera.resize())).observe($("map"));

$("zoom-in").onclick = () => move((camera) => camera.magnify(1.6));
$("zoom-out").onclick = () => move((camera) => camera.magnify(1 / 1.6));
$("fit").onclick = () => move((camera) => camera.fit());

document.querySelector("aside").oninput = showSettings;
$("k").oninput = $("probes").oninput = () => viewer?.ask();
$("depth").oninput = () => viewer?.showDepth();
$("level").oninput = () => viewer?.showLevel();
$("scatter").onclick = reporting(() => viewer?.scatter(Number($("batch-size").value)));
$("clear").onclick = () => viewer?.clearBatch();
$("copy").onclick = reporting(copyCurl);

$("index").onchange = () => show($("index").value);
window.onhashchange = load;
$("change-key").onclick = () => askForKey();
$("key").form.onsubmit = () => {
  useKey($("key").value);
  load();
};

const poll = oneAtATime(() => Promise.all([showServerBatch(), viewer?.lookForEdits()]));
setInterval(() => viewer && !document.hidden && poll(), POLL_MILLISECONDS);
load();

// Mouse, touch and keys on the map, as a few intentions.

const CLICK_PIXELS = 4;
const ARROWS = { ArrowLeft: [40, 0], ArrowRight: [-40, 0], ArrowUp: [0, 40], ArrowDown: [0, -40] };

/** `intend` has `hover(x, y)`, `pin(x, y)`, `drag(across, down, plain)` and `magnify(factor, x, y)`. */
export function watchGestures(map, intend) {
  const pressed = new Map();
  let travelled = 0;

  map.onpointerdown = (event) => {
    map.setPointerCapture(event.pointerId);
    travelled = pressed.size ? Infinity : 0;
    pressed.set(event.pointerId, [event.offsetX, event.offsetY]);
  };

  map.onpointermove = (event) => {
    const [x, y] = [event.offsetX, event.offsetY];
    const before = pressed.get(event.pointerId);
    if (!before) return intend.hover(x, y);
    pressed.set(event.pointerId, [x, y]);
    const [across, down] = [x - before[0], y - before[1]];
    travelled += Math.hypot(across, down);
    const other = [...pressed].find(([id]) => id !== event.pointerId)?.[1];
    if (!other) return intend.drag(across, down, event.buttons === 1 && !event.shiftKey);
    const span = (finger) => Math.hypot(finger[0] - other[0], finger[1] - other[1]) || 1;
    intend.drag(across / 2, down / 2, false);
    intend.magnify(span([x, y]) / span(before), (x + other[0]) / 2, (y + other[1]) / 2);
  };

  map.onpointerup = (event) => {
    if (pressed.delete(event.pointerId) && travelled < CLICK_PIXELS) intend.pin(event.offsetX, event.offsetY);
  };
  map.onpointercancel = (event) => pressed.delete(event.pointerId);
  map.oncontextmenu = (event) => event.preventDefault();

  map.onwheel = (event) => {
    event.preventDefault();
    intend.magnify(Math.exp(-event.deltaY / 500), event.offsetX, event.offsetY);
  };

  map.onkeydown = ({ key, shiftKey }) => {
    if (key in ARROWS) intend.drag(...ARROWS[key], !shiftKey);
    if (key === "Enter") intend.pin(map.clientWidth / 2, map.clientHeight / 2);
  };
}

// Which part of the frame the large picture shows.
//
// A lens is {x, y, scale}: the frame's pixel at the middle of the stage, and screen pixels for each
// of the frame's. `state.lens` is one that the person set, "whole", "near", or null for the usual.

import { selectedBox } from "./boxes.js";
import { frame, state, update, visit } from "./state.js";

const MOST_SCALE = 8;
const NEAR_MARGIN = 1.3;
const NEAREST = 6; // Times the whole frame's scale, so that a speck keeps its surroundings.

export const frameSize = () => ({ width: frame().width || 4, height: frame().height || 3 });

function whole() {
  const [{ width, height }, { stage }] = [frameSize(), state];
  const scale = Math.min(stage.width / width, stage.height / height);
  return { x: width / 2, y: height / 2, scale };
}

const finds = () => (visit().boxed ? [] : (frame().detections ?? []));

function near() {
  const { flaws, detections } = frame();
  const things = [[selectedBox()], detections, [flaws?.[0]]].find((some) => some?.[0]);
  if (!things) return { ...whole(), scale: Math.max(1, 3 * whole().scale) };
  const [left, top, right, bottom] = [0, 1, 2, 3].map((n) =>
    (n < 2 ? Math.min : Math.max)(...things.map((thing) => thing.xyxy_px[n])),
  );
  const filling = Math.min(state.stage.width / (right - left), state.stage.height / (bottom - top));
  const scale = Math.min(filling / NEAR_MARGIN, Math.max(1, NEAREST * whole().scale));
  return { x: (left + right) / 2, y: (top + bottom) / 2, scale };
}

const limited = (scale) =>
  Math.min(Math.max(scale, whole().scale), Math.max(MOST_SCALE, NEAREST * whole().scale));

/** As near to the lens asked for as leaves no gap beside the picture. */
function fitted({ x, y, scale }) {
  const { width, height } = frameSize();
  scale = limited(scale);
  const within = (middle, side, room) => {
    const reach = Math.min(side, room / scale) / 2;
    return Math.min(Math.max(middle, reach), side - reach);
  };
  return {
    x: within(x, width, state.stage.width),
    y: within(y, height, state.stage.height),
    scale,
  };
}

export function lens() {
  if (state.lens === "whole") return whole();
  if (state.lens === "near") {
    return fitted({ ...near(), scale: Math.max(near().scale, NEAR_MARGIN * whole().scale) });
  }
  return fitted(state.lens ?? (finds().length && state.playing !== "visit" ? near() : whole()));
}

export const isZoomed = () => lens().scale > whole().scale * 1.001;
export const toggleZoom = () => update({ lens: isZoomed() ? "whole" : "near" });

/** The frame's pixel under a point of the stage. */
export function pixelAt([across, down], { x, y, scale } = lens()) {
  const { width, height } = state.stage;
  return [x + (across - width / 2) / scale, y + (down - height / 2) / scale];
}

/** Puts the frame's `pixel` under a `point` of the stage. */
export function hold(pixel, point, scale) {
  const centred = { x: 0, y: 0, scale: limited(scale) };
  const [x, y] = pixelAt(point, centred).map((offset, n) => pixel[n] - offset);
  update({ lens: fitted({ ...centred, x, y }) });
}

export function zoomBy(factor, point = [state.stage.width / 2, state.stage.height / 2]) {
  hold(pixelAt(point), point, lens().scale * factor);
}

export function pan([across, down]) {
  const { x, y, scale } = lens();
  const step = state.stage.height / scale / 5;
  update({ lens: fitted({ x: x + across * step, y: y + down * step, scale }) });
}

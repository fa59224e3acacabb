// The mouse and fingers on the large picture: zooming, moving it, and drawing or changing boxes.

import { area, boxesOf, insideFrame, placeBox, selectedBox } from "./boxes.js";
import { hold, lens, pixelAt, zoomBy } from "./lens.js";
import { move, state, update, visit } from "./state.js";

const SHORTEST_DRAG_PX = 4;
const CORNER_REACH_PX = { mouse: 10, pen: 14, touch: 22 };

const pointers = new Map(); // Pointer id -> its point on the stage.
let gesture = null; // {visit, follow, end}

function pointOf(event) {
  const { left, top } = event.currentTarget.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const spanning = ([x0, y0], [x1, y1]) =>
  insideFrame([Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)]);
const contains = ([left, top, right, bottom], [x, y]) =>
  left <= x && x <= right && top <= y && y <= bottom;

/** One pointer drags the picture, and two pinch it. */
function carrying() {
  const grip = () => {
    const [a, b = a] = pointers.values();
    return { middle: [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2], spread: distance(a, b) || 1 };
  };
  const [first, { scale }] = [grip(), lens()];
  const pixel = pixelAt(first.middle);
  return { follow: () => hold(pixel, grip().middle, (scale * grip().spread) / first.spread) };
}

/** The box whose corner is nearest to `pixel`, if one is within `reach`, and its far corner. */
function cornerAt(pixel, reach) {
  const corners = boxesOf(visit()).flatMap(({ xyxy_px: [l, t, r, b] }, number) =>
    [
      [l, t, r, b],
      [r, t, l, b],
      [l, b, r, t],
      [r, b, l, t],
    ].map(([x, y, ...opposite]) => ({
      number,
      opposite,
      away: distance(pixel, [x, y]),
    })),
  );
  const near = corners.filter(({ away }) => away <= reach).sort((a, b) => a.away - b.away);
  return near.find(({ number }) => number === state.work.box) ?? near[0];
}

function smallestAround(pixel) {
  const boxes = boxesOf(visit());
  const around = boxes.filter((box) => contains(box.xyxy_px, pixel));
  around.sort((a, b) => area(a.xyxy_px) - area(b.xyxy_px));
  return around.length ? boxes.indexOf(around[0]) : null;
}

/** A drag resizes from a corner, moves the selected box from inside, or else draws. */
function boxing(event) {
  const origin = pointOf(event);
  const [start, tag] = [pixelAt(origin), event.target.dataset.box];
  const corner = cornerAt(start, (CORNER_REACH_PX[event.pointerType] ?? 10) / lens().scale);
  const held = selectedBox()?.xyxy_px;
  const draggedTo = (pixel) => {
    if (corner) return { number: corner.number, xyxy_px: spanning(corner.opposite, pixel) };
    if (held && contains(held, start)) {
      const moved = held.map((edge, n) => edge + pixel[n % 2] - start[n % 2]);
      return { number: state.work.box, xyxy_px: insideFrame(moved) };
    }
    return { number: boxesOf(visit()).length, xyxy_px: spanning(start, pixel) };
  };
  return {
    follow(point) {
      const isDrag = state.dragged || distance(origin, point) >= SHORTEST_DRAG_PX;
      if (isDrag) update({ dragged: draggedTo(pixelAt(point)) });
    },
    end() {
      if (!state.dragged) {
        return move({ box: tag ? Number(tag) : (corner?.number ?? smallestAround(start)) });
      }
      const { number, xyxy_px } = state.dragged;
      const thinnest = Math.min(xyxy_px[2] - xyxy_px[0], xyxy_px[3] - xyxy_px[1]);
      if (thinnest * lens().scale >= SHORTEST_DRAG_PX) placeBox(number, xyxy_px);
    },
  };
}

function begin(next) {
  gesture = next && { visit: visit(), ...next };
  update({ dragged: null });
}

const isUnderWay = (event) => pointers.has(event.pointerId) && gesture?.visit === visit();

function release(event) {
  if (pointers.delete(event.pointerId)) begin(pointers.size ? carrying() : null);
}

export const stageListeners = {
  onPointerDown(event) {
    event.currentTarget.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, pointOf(event));
    const draws = visit().boxed && state.drawing && event.button === 0 && pointers.size === 1;
    begin(draws ? boxing(event) : carrying());
  },
  onPointerMove(event) {
    if (!isUnderWay(event)) return;
    pointers.set(event.pointerId, pointOf(event));
    gesture.follow(pointOf(event));
  },
  onPointerUp(event) {
    if (isUnderWay(event) && !state.asking) gesture.end?.();
    release(event);
  },
  onPointerCancel: release,
  onWheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    zoomBy(Math.exp(-pixels / (event.ctrlKey ? 100 : 400)), pointOf(event)); // Ctrl is a pinch.
  },
};

// The pointer on a detector's picture: a drag draws a box, and a click selects one.

import { $, drawBox } from "./render.js";
import { boxesOf, current, editBoxes, isBoxed, state } from "./state.js";

const SHORTEST_DRAG_PX = 4;

export function enableDrawing(changed) {
  const canvas = $("canvas");
  let drag = null;

  function inFrame(event, frame) {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    const within = (share) => Math.min(1, Math.max(0, share));
    return [
      within((event.clientX - left) / width) * frame.width,
      within((event.clientY - top) / height) * frame.height,
    ];
  }

  function dragged(event) {
    const [[x0, y0], [x1, y1]] = [drag.start, inFrame(event, drag.frame)];
    return {
      xyxy_px: [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)],
      label: null,
    };
  }

  canvas.addEventListener("pointerdown", (event) => {
    if (!isBoxed() || event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    drag = { frame: current(), start: inFrame(event, current()), tag: event.target.dataset.box };
  });

  canvas.addEventListener("pointermove", (event) => {
    if (!drag) return;
    drag.outline?.remove();
    drag.outline = $("boxes").appendChild(drawBox(drag.frame, dragged(event)));
  });

  canvas.addEventListener("lostpointercapture", () => {
    drag?.outline?.remove();
    drag = null;
  });

  canvas.addEventListener("pointerup", (event) => {
    if (drag?.frame !== current()) return;
    const { frame, tag, start } = drag;
    const [box, boxes] = [dragged(event), boxesOf(frame)];
    const [left, top, right, bottom] = box.xyxy_px;
    if (
      (Math.min(right - left, bottom - top) * canvas.clientWidth) / frame.width >=
      SHORTEST_DRAG_PX
    ) {
      editBoxes(frame, [...boxes, box]);
      state.selected = boxes.length;
    } else {
      state.selected = tag === undefined ? smallestAround(boxes, start) : Number(tag);
    }
    changed();
  });
}

function smallestAround(boxes, [x, y]) {
  const area = ({ xyxy_px: [left, top, right, bottom] }) => (right - left) * (bottom - top);
  const around = boxes.filter(({ xyxy_px: [l, t, r, b] }) => l <= x && x <= r && t <= y && y <= b);
  return around.length ? boxes.indexOf(around.sort((a, b) => area(a) - area(b))[0]) : null;
}

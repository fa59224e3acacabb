// A detector's boxes, and the edits to them.

import { keysFor } from "./classkeys.js";
import { answerOf, edit, frame, move, say, state, update, visit } from "./state.js";

const NUDGE_PX = 6; // On the screen.

/** A box that is still the model's has a `status`. One that a person named has none. */
export const boxesOf = (one) =>
  one.boxed ? (answerOf(one).boxes ?? one.frames[0].detections ?? []) : [];

export const isDoubtful = (box) => box.status === "review" || box.label === null;

/** A solid box is the model's word, which must not become a person's without a look. */
export const hasOnlyDoubts = (one) =>
  boxesOf(one).some(isDoubtful) && !boxesOf(one).some((box) => box.status === "accept");

export const area = ([left, top, right, bottom]) =>
  Math.max(0, right - left) * Math.max(0, bottom - top);

/** A model in doubt can box one object once for each class that it might be. Those are merged. */
export function withDoubtsNamed(one, name) {
  const boxes = boxesOf(one).map((box) => ({
    xyxy_px: box.xyxy_px,
    label: isDoubtful(box) ? name : box.label,
  }));
  const areTwins = ({ xyxy_px: a, label }, { xyxy_px: b, label: other }) => {
    const shared = area(a.map((edge, n) => (n < 2 ? Math.max : Math.min)(edge, b[n])));
    return label === other && shared > 0.5 * (area(a) + area(b) - shared);
  };
  return boxes.filter((box, n) => !boxes.slice(0, n).some((earlier) => areTwins(box, earlier)));
}

export const selectedBox = () => boxesOf(visit())[state.work.box];

/** Gives box `number` these corners. The number after the last makes a new box. */
export function placeBox(number, xyxy_px) {
  const boxes = [...boxesOf(visit())];
  boxes[number] = { label: null, ...boxes[number], xyxy_px };
  edit("the change to a box", { boxes }, { box: number });
}

export function nameBox(label) {
  const { xyxy_px } = selectedBox();
  edit("the box's name", { boxes: boxesOf(visit()).with(state.work.box, { xyxy_px, label }) });
  update({ keys: keysFor(state.summary) });
  say("Named the box. Save this frame once every object has its box.");
}

export function deleteBox() {
  if (!selectedBox()) throw new Error("Select a box first: click it, or press S.");
  edit("deleting the box", { boxes: boxesOf(visit()).toSpliced(state.work.box, 1) }, { box: null });
}

export function selectNextBox() {
  const next = (state.work.box ?? -1) + 1;
  move({ box: next < boxesOf(visit()).length ? next : null });
}

export function insideFrame(xyxy_px) {
  const { width, height } = frame();
  return xyxy_px.map((edge, n) => Math.min(Math.max(0, edge), n % 2 ? height : width));
}

/** In the middle of what `lens` shows. */
export function addBox({ x, y, scale }) {
  const reach = Math.min(state.stage.width, state.stage.height) / scale / 8;
  placeBox(boxesOf(visit()).length, insideFrame([x - reach, y - reach, x + reach, y + reach]));
}

/** Moves the selected box or, with `isResizing`, only its right and bottom edges. */
export function nudgeBox(step, isResizing, { scale }) {
  const shift = (n) => (isResizing && n < 2 ? 0 : (step[n % 2] * NUDGE_PX) / scale);
  const xyxy_px = insideFrame(selectedBox().xyxy_px.map((edge, n) => edge + shift(n)));
  if (area(xyxy_px)) placeBox(state.work.box, xyxy_px);
}

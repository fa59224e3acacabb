// The actions that edit boxes, save labels and take them back.

import { ask } from "./flow.js";
import { count, say } from "./render.js";
import { post } from "./server.js";
import {
  boxesOf,
  chosen,
  current,
  dropDrafts,
  editBoxes,
  giveKey,
  hasOnlyDoubts,
  isBoxed,
  isDoubtful,
  isShown,
  state,
  undoEdit,
} from "./state.js";

export function deleteBox() {
  if (state.selected === null) throw new Error("Select a box first: click it, or press S.");
  editBoxes(
    current(),
    boxesOf(current()).filter((_, number) => number !== state.selected),
  );
  state.selected = null;
  say("Deleted the box. Enter saves this frame.");
}

export function applyClass(name) {
  const named = (box) => ({ xyxy_px: box.xyxy_px, label: name });
  if (!isBoxed()) {
    save(chosen(), () => ({ label: name }), `as ${name}`);
  } else if (state.selected !== null) {
    editBoxes(
      current(),
      boxesOf(current()).map((box, n) => (n === state.selected ? named(box) : box)),
    );
    say("Named the box. Enter saves this frame, once every object has its box.");
  } else {
    const doubted = chosen().filter(hasOnlyDoubts);
    if (!doubted.length) {
      throw new Error(
        "No frame here has only dashed boxes. Select a box, or drag on the picture to draw one.",
      );
    }
    const rename = (box) => (isDoubtful(box) ? named(box) : box);
    save(
      doubted,
      (frame) => asAnswer(withoutTwins(boxesOf(frame).map(rename))),
      `with their dashed boxes as ${name}`,
    );
  }
  giveKey(name);
}

/** A model in doubt can box one object once for each class that it might be. */
function withoutTwins(boxes) {
  const area = ([left, top, right, bottom]) => Math.max(0, right - left) * Math.max(0, bottom - top);
  const areTwins = ({ xyxy_px: a, label }, { xyxy_px: b, label: other }) => {
    const shared = area(a.map((edge, n) => (n < 2 ? Math.max : Math.min)(edge, b[n])));
    return label === other && shared > 0.5 * (area(a) + area(b) - shared);
  };
  return boxes.filter((box, n) => !boxes.slice(0, n).some((earlier) => areTwins(box, earlier)));
}

export const hasBoxes = (frame) => boxesOf(frame).length > 0;
const asAnswer = (boxes) => ({ boxes: boxes.map(({ xyxy_px, label }) => ({ xyxy_px, label })) });

export function saveBoxes(some) {
  if (some.flatMap(boxesOf).some((box) => box.label === null)) {
    throw new Error("A box has no name. Select it and press a class key, or delete it.");
  }
  if (!some.every(hasBoxes)) {
    throw new Error(
      "This frame has no box. Drag on the picture to draw one, or press E if it is empty.",
    );
  }
  save(some, (frame) => asAnswer(boxesOf(frame)), "with the boxes shown");
}

/** Only frames that are in sight get a label. */
export function save(some, answer, how, needsPicture = true) {
  if (state.asking || some.some(({ id }) => !state.pictures.has(id))) {
    throw new Error("The pictures are still loading, so nothing was saved. Press it again.");
  }
  const seen = needsPicture ? some.filter(isShown) : some;
  if (!seen.length) {
    throw new Error(
      some.length
        ? "A frame with no picture takes no label. C sets it aside."
        : "That key applies to no frame here.",
    );
  }
  const request = async () => {
    const view = await post(
      "labels",
      Object.fromEntries(seen.map((frame) => [frame.id, answer(frame)])),
    );
    dropDrafts(seen.map(({ id }) => id));
    return view;
  };
  ask(request, `Saved ${count(seen.length, "frame")} ${how}. U takes it back.`);
}

export function undo() {
  if (undoEdit()) say("Took back an edit.");
  else ask(() => post("undo"));
}

// What lies over a picture: the model's tint, its finds and flaws, and a detector's boxes.

import { boxesOf, isDoubtful } from "../boxes.js";
import { state } from "../state.js";
import { percent } from "../words.js";
import { html } from "./basics.js";

const WHOLE = [0, 0, 1, 1];

/** The style of an element that covers `shares` of the frame, in a picture of its `crop`. */
function covering(shares, crop = WHOLE) {
  const [left, top, right, bottom] = shares.map(
    (edge, n) => (edge - crop[n % 2]) / (crop[(n % 2) + 2] - crop[n % 2]),
  );
  const sides = { left, top, width: right - left, height: bottom - top };
  return Object.fromEntries(Object.entries(sides).map(([side, of]) => [side, percent(of, 4)]));
}

const sharesOf = (frame, { xyxy_px }) =>
  xyxy_px.map((edge, n) => edge / (n % 2 ? frame.height : frame.width));

export function Outlines({ frame, kind, things, crop }) {
  const outline = (thing) =>
    html`<div class=${kind} style=${covering(sharesOf(frame, thing), crop)} />`;
  return state.tinted && things?.map(outline);
}

/** With `isLarge`, they have their names, and follow the pointer. */
export function Boxes({ visit, isLarge }) {
  const boxes = [...boxesOf(visit)];
  const { number, xyxy_px } = (isLarge && state.dragged) || {};
  if (xyxy_px) boxes[number] = { label: null, ...boxes[number], xyxy_px };
  return boxes.map((box, n) => {
    const shares = sharesOf(visit.frames[0], box);
    const kinds = {
      box: true,
      doubtful: isDoubtful(box),
      selected: isLarge && n === (number ?? state.work.box),
      high: shares[1] < 0.06,
      right: shares[0] > 0.7,
    };
    const name = box.label === null ? "name it" : box.label + (isDoubtful(box) ? "?" : "");
    return html`
      <div class=${Object.keys(kinds)
        .filter((k) => kinds[k])
        .join(" ")} style=${covering(shares)}>
        ${isLarge && html`<span class="tag" data-box=${n}>${name}</span><i /><i /><i /><i />`}
      </div>
    `;
  });
}

function paintHeat(canvas, heat) {
  const levels = Uint8Array.from(atob(heat), (letter) => letter.charCodeAt(0));
  const side = Math.floor(Math.sqrt(levels.length));
  const pixels = new ImageData(side, side);
  for (let i = 0; i < side * side; i++) {
    const hot = Math.max(0, 2 * levels[i] - 255); // From clear, through magenta, to yellow.
    pixels.data.set([255, 0.9 * hot, 160 - 0.5 * hot, 128 * (levels[i] / 255) ** 1.5], 4 * i);
  }
  Object.assign(canvas, { width: side, height: side }).getContext("2d").putImageData(pixels, 0, 0);
}

export function Tint({ frame: { region, heat, flaw_tint } }) {
  const tint = flaw_tint
    ? html`<img alt="" draggable=${false} src=${flaw_tint} />`
    : heat &&
      html`<canvas id="heat" ref=${(canvas) => void (canvas && paintHeat(canvas, heat))} />`;
  return html`
    <div id="seen" class=${region ? "part" : ""} style=${covering(region ?? WHOLE)}>
      ${state.tinted && tint}
    </div>
  `;
}

// The group: a tile for each visit, all in sight at once.

import { boxesOf, isDoubtful } from "../boxes.js";
import { perform } from "../commands.js";
import { isSpecies, mostFound, speciesApart, toggle } from "../labelling.js";
import { picture, playedFrames, tilePicture } from "../pictures.js";
import { answerOf, at, isAudit, isTicked, move, noun, state, targets } from "../state.js";
import { count, distinct, saying } from "../words.js";
import { Button, Component, Measured, html } from "./basics.js";
import { Boxes, Outlines } from "./marks.js";

const GAP_PX = 8;
const LINE_PX = 16;
const LETTER_PX = 7;
const EDGES_PX = 12;
const SMALLEST_PX = 44;
const LARGEST_PX = 300;

function shapeOf({ width, height, crop = [0, 0, 1, 1] }) {
  return width && height ? (width * (crop[2] - crop[0])) / (height * (crop[3] - crop[1])) : 4 / 3;
}

/** The grid that shows the pictures largest, and the least height in which any grid fits. */
function layOut(visits, { width, height }) {
  const shape = shapeOf(visits[0].frames[visits[0].lead]);
  const widest = LARGEST_PX * Math.max(1, shape / 2);
  const letters = Math.max(...visits.map((one) => caption(one)[1].length));
  const grids = visits.map((_, n) => {
    const [columns, rows] = [n + 1, Math.ceil(visits.length / (n + 1))];
    const across = Math.max(1, Math.min(widest, (width + GAP_PX) / columns - GAP_PX) - EDGES_PX);
    const below = Math.ceil((letters * LETTER_PX + 1) / across) * LINE_PX + EDGES_PX + GAP_PX;
    const size = Math.min(across / shape, height / rows - below);
    const least = across < SMALLEST_PX ? Infinity : rows * (SMALLEST_PX + below);
    return { columns, rows, size, least, most: rows * (Math.max(SMALLEST_PX, size) + below) };
  });
  const leastHeight = Math.min(innerHeight, ...grids.map(({ least }) => least));
  const fitting = grids.filter(({ least }) => least <= Math.max(height, leastHeight));
  const best = fitting.reduce((a, b) => (b.size >= a.size ? b : a), fitting[0] ?? grids[0]);
  const style = {
    gridTemplateColumns: `repeat(${best.columns}, minmax(0, ${widest}px))`,
    gridTemplateRows: `repeat(${best.rows}, minmax(min-content, 1fr))`,
    maxHeight: `${best.most + GAP_PX}px`,
  };
  return { style, leastHeight };
}

export class Group extends Component {
  state = { width: innerWidth, height: 1 };

  render(_, room) {
    const { visits } = state;
    const { style, leastHeight } = layOut(visits, room);
    const chosen = targets();
    const tile = (one, n) =>
      html`<${Tile} key=${one.id} one=${one} number=${n} isTarget=${chosen.includes(one)} />`;
    return html`
      <section id="group" aria-label="The group">
        <div class="row">
          <h2 id="group-title">Group ${state.work.group + 1} · ${count(visits.length, noun())}</h2>
          <${Button} does="all">${visits.every(isTicked) ? "Tick none" : "Tick all"}<//>
          <${Button} does="only">Only this<//>
          <${Button} does="playAll" pressed=${state.playing === "group"}>Play all<//>
        </div>
        <${Measured}
          id="room"
          style=${{ minHeight: `${leastHeight}px` }}
          onSize=${(size) => this.setState(size)}
        >
          <div id="tiles" style=${style}>${visits.map(tile)}</div>
        <//>
      </section>
    `;
  }
}

/** Empty frames go unmentioned in a visit that has an animal. */
function said(one) {
  const apart = speciesApart(one);
  if (!apart.length) return saying(one.answer);
  return (isSpecies(one.answer?.label) ? [saying(one.answer), ...apart] : apart).join(" + ");
}

function caption(one) {
  const draft = state.work.drafts.has(one.id) && answerOf(one);
  const others = draft?.others?.map((other) => ` + ${other.label}`).join("") ?? "";
  if (draft) return ["edited", `${draft.count ? `×${draft.count}` : ""}${others} not saved`];
  if (one.frames[0].error) return ["lost", "error"];
  if (said(one) && !one.waits) return ["done", `✓ ${said(one)}`];
  if (tilePicture(one)?.problem) return ["lost", "no picture"];
  if (isAudit()) return ["", ""];
  if (one.of_visit) return ["", `visit: ${saying(one.of_visit)}`];
  // Saving the frame vouches for its solid boxes too, so their names must be in sight.
  const solid = boxesOf(one).filter((box) => !isDoubtful(box));
  if (one.boxed) return ["", distinct(solid.map((box) => box.label)).join(", ")];
  const guess = one.guesses[0] ? one.guesses[0].label + (one.waits ? "?" : "") : "";
  return ["", mostFound(one) > 1 ? `${guess} ×${mostFound(one)}?` : guess];
}

function Picture({ one }) {
  const played = state.playing === "group" && playedFrames(one);
  const moving = played && played[state.beat % played.length];
  const isMoving = moving && picture(moving, "small")?.address;
  const frame = isMoving ? { ...moving, crop: undefined } : one.frames[one.lead];
  const address = isMoving || tilePicture(one)?.address;
  if (!address) return null;
  return html`
    <span class="fitted" style=${{ "--shape": `${shapeOf(frame)}` }}>
      <img alt="" draggable=${false} src=${address} />
      <${Outlines} frame=${frame} kind="flaw" things=${frame.flaws} crop=${frame.crop} />
      <${Boxes} visit=${one} />
    </span>
  `;
}

function Tile({ one, number, isTarget }) {
  const [kind, text] = caption(one);
  const isCurrent = number === state.work.cursor;
  const turn = () => perform({ run: () => toggle([one], isCurrent ? {} : at(number)) });
  const choose = () => perform({ run: () => move(at(number)) });
  const isOut = state.work.ticks.get(one.id) === false;
  const kinds = ["tile", isCurrent && "current", isTarget && "target", isOut && "out"];
  return html`
    <div class=${kinds.filter(Boolean).join(" ")}>
      <button
        type="button"
        class="still"
        tabindex="-1"
        title=${one.frames[one.lead].source}
        onClick=${(event) => (event.shiftKey ? turn() : choose())}
      >
        <span class="holder">
          <${Picture} one=${one} />
          ${one.frames.length > 1 && html`<span class="note">${one.frames.length} frames</span>`}
        </span>
        <span class="caption ${kind}" dir="auto">${text}</span>
      </button>
      ${
        !one.frames[0].error &&
        html`
        <button
          type="button"
          class="tick"
          role="checkbox"
          tabindex="-1"
          aria-label="Ticked"
          aria-checked=${isTicked(one)}
          onClick=${turn}
        />
      `
      }
    </div>
  `;
}

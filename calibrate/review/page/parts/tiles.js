// The group: a tile for each visit, all in sight at once.

import { boxesOf, isDoubtful } from "../boxes.js";
import { perform } from "../commands.js";
import { mostFound, toggle } from "../labelling.js";
import { picture, playedFrames, tilePicture } from "../pictures.js";
import { answerOf, at, isAudit, isTicked, move, noun, state, targets } from "../state.js";
import { count, distinct, saying } from "../words.js";
import { Button, Component, Measured, html } from "./basics.js";
import { Boxes, Outlines } from "./marks.js";

const GAP_PX = 8;
const CAPTION_PX = 22;
const LARGEST_PX = 300;

function shapeOf({ width, height, crop = [0, 0, 1, 1] }) {
  return width && height ? (width * (crop[2] - crop[0])) / (height * (crop[3] - crop[1])) : 4 / 3;
}

export class Group extends Component {
  state = { width: 1, height: 1 };

  render(_, { width, height }) {
    const { visits } = state;
    const shape = shapeOf(visits[0].frames[visits[0].lead]);
    const widest = (columns) =>
      Math.min(
        (width + GAP_PX) / columns - GAP_PX,
        ((height + GAP_PX) / Math.ceil(visits.length / columns) - GAP_PX - CAPTION_PX) * shape,
        LARGEST_PX * Math.max(1, shape / 2),
      );
    const columns = visits.reduce((best, _, n) => (widest(n + 1) >= widest(best) ? n + 1 : best), 1);
    const rows = Math.ceil(visits.length / columns);
    const style = {
      gridTemplateColumns: `repeat(${columns}, minmax(0, ${LARGEST_PX * Math.max(1, shape / 2)}px))`,
      gridTemplateRows: `repeat(${rows}, minmax(min-content, ${100 / rows}%))`,
      maxHeight: `${rows * (Math.max(40, widest(columns) / shape) + 2 * CAPTION_PX + GAP_PX)}px`,
    };
    const chosen = targets();
    return html`
      <section id="group" aria-label="The group">
        <div class="row">
          <h2 id="group-title">Group ${state.work.group + 1} · ${count(visits.length, noun())}</h2>
          <${Button} does="all">${visits.every(isTicked) ? "Tick none" : "Tick all"}<//>
          <${Button} does="only">Only this<//>
          <${Button} does="playAll" pressed=${state.playing === "group"}>Play all<//>
        </div>
        <${Measured} id="room" onSize=${(size) => this.setState(size)}>
          <div id="tiles" style=${style}>
            ${visits.map(
              (one, n) =>
                html`<${Tile} key=${one.id} one=${one} number=${n} isTarget=${chosen.includes(one)} />`,
            )}
          </div>
        <//>
      </section>
    `;
  }
}

function caption(one) {
  const draft = state.work.drafts.has(one.id) && answerOf(one);
  const others = draft?.others?.map((other) => ` + ${other.label}`).join("") ?? "";
  if (draft) return ["edited", `${draft.count ? `×${draft.count}` : ""}${others} not saved`];
  if (one.frames[0].error) return ["lost", "error"];
  const said = distinct(one.frames.map((frame) => saying(frame.answer)).filter(Boolean));
  if (said.length && !one.waits) return ["done", `✓ ${said.join(", ")}`];
  if (tilePicture(one)?.problem) return ["lost", "no picture"];
  if (isAudit()) return ["", ""];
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
      ${!one.frames[0].error &&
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
      `}
    </div>
  `;
}

// The visit in hand: one frame large, the others in a strip, and what is known of it.

import { selectedBox } from "../boxes.js";
import { mostFound, setCount, setOthers } from "../labelling.js";
import { COMMANDS, perform } from "../commands.js";
import { frameSize, isZoomed, lens } from "../lens.js";
import { showFrame } from "../moving.js";
import { picture, stripNumbers } from "../pictures.js";
import { stageListeners } from "../pointing.js";
import { answerOf, frame, frameNumber, isAudit, state, update, visit } from "../state.js";
import { distinct, percent, saying } from "../words.js";
import { Button, Measured, html } from "./basics.js";
import { Boxes, Outlines, Tint } from "./marks.js";

export function Viewer() {
  return html`
    <section id="viewer" aria-label="The one in hand">
      <div id="pictures">
        <${Measured}
          id="stage"
          class=${visit().boxed && state.drawing ? "drawing" : ""}
          onSize=${(stage) => update({ stage })}
          ...${stageListeners}
        >
          <${Canvas} />
        <//>
        ${visit().frames.length > 1 && html`<${Strip} />`}
      </div>
      <${Tools} />
      <${Facts} />
    </section>
  `;
}

function Canvas() {
  const one = frame();
  const { address, problem } = picture(one, "full") ?? picture(one, "small") ?? {};
  if (!address) return html`<p id="placeholder">${problem && `No picture. ${problem}`}</p>`;
  const [{ x, y, scale }, { width, height }] = [lens(), frameSize()];
  const style = {
    left: `${state.stage.width / 2 - x * scale}px`,
    top: `${state.stage.height / 2 - y * scale}px`,
    width: `${width * scale}px`,
    height: `${height * scale}px`,
  };
  return html`
    <div id="canvas" style=${style}>
      <img key=${visit().id} id="picture" alt="The frame" draggable=${false} src=${address} />
      <${Tint} frame=${one} />
      <${Outlines} frame=${one} kind="flaw" things=${one.flaws} />
      ${!visit().boxed && html`<${Outlines} frame=${one} kind="find" things=${one.detections} />`}
      <${Boxes} visit=${visit()} isLarge />
    </div>
  `;
}

function Tools() {
  return html`
    <div class="row" id="tools">
      <${Button} does="zoom">${isZoomed() ? "Whole frame" : "Close up"}<//>
      <${Button} does="zoomOut" bare aria-label="Zoom out">−<//>
      <span id="scale">${frame().width ? percent(lens().scale) : ""}</span>
      <${Button} does="zoomIn" bare aria-label="Zoom in">+<//>
      <${Button} does="tint" pressed=${state.tinted}>Marks<//>
      <${Button} does="play" pressed=${["visit", "tiles"].includes(state.playing)}>Play<//>
      <${Button} does="alone" pressed=${state.work.alone}>This frame only<//>
      <${Button} does="add">Add box<//>
      <${Button} does="select">Next box<//>
      <${Button} does="remove">Delete box<//>
      <${Button} does="carry" pressed=${!state.drawing}>Move picture<//>
    </div>
  `;
}

/** How a frame differs from its visit. */
function frameNote({ answer, blank, label }) {
  if (answer?.alone) return `✓ ${saying(answer)}`;
  if (answer && !answer.unseen) return "";
  if (blank) return "none found";
  return visit().guesses?.length && label !== visit().guesses[0].label ? label : "";
}

function Strip() {
  const { frames } = visit();
  const thumbnail = (n) => {
    const address = picture(frames[n], "small")?.address;
    return html`
      <button
        key=${n}
        type="button"
        class=${n === frameNumber() ? "still current" : "still"}
        tabindex="-1"
        title=${`Frame ${n + 1}`}
        onClick=${() => showFrame(n)}
      >
        ${address && html`<img alt="" src=${address} />`}
        <span class="note" dir="auto">${frameNote(frames[n])}</span>
      </button>
    `;
  };
  return html`
    <div id="strip">
      ${stripNumbers().map(thumbnail)}
      <div>
        <${Button} does="earlier" bare aria-label="Frame before">‹<//>
        <${Button} does="later" bare aria-label="Next frame">›<//>
      </div>
    </div>
  `;
}

function whyItIsHere() {
  const reasons = distinct([frame(), ...visit().frames].flatMap((one) => one.why ?? []));
  if (frame().error) return `It could not be scored: ${frame().error}`;
  if (visit().answer) return `You said: ${saying(visit().answer)}.`;
  if (visit().of_visit) return `Its visit is ${saying(visit().of_visit)}. Is the animal in view?`;
  if (isAudit()) return "It was drawn at random.";
  if (!visit().waits) return "The model accepted it.";
  return reasons.join(" ") || "Each frame was accepted, but together they leave a doubt.";
}

const fixed = (score) => score.toFixed(2);

function Facts() {
  const { source, frame: number, captured_at, camera, ood_score, threshold } = frame();
  const { length } = visit().frames;
  const place = [
    `${source ?? "No file"}${number === null ? "" : `, frame ${number}`}`,
    length > 1 && `${frameNumber() + 1} of ${length}`,
    captured_at?.slice(0, 19).replace("T", " "),
    !source?.includes(camera) && camera,
  ];
  const score = selectedBox()?.ood_score ?? ood_score;
  return html`
    <div id="facts">
      <div>
        <p id="why">${whyItIsHere()}</p>
        <p id="source" dir="auto">${place.filter(Boolean).join(" · ")}</p>
        ${COMMANDS.more.applies() && html`<${Counts} />`}
      </div>
      ${
        !isAudit() &&
        html`
        <div>
          <${Guesses} />
          ${score !== null &&
          html`<p id="score">Strangeness ${fixed(score)}, threshold ${fixed(threshold)}</p>`}
        </div>
      `
      }
    </div>
  `;
}

function Guesses() {
  if ("good" in visit()) {
    const scores = (frame().flaws ?? []).map(({ score }) => score.toFixed(1));
    return html`<p id="guesses">Flaws: ${scores.join(", ") || "none marked"}</p>`;
  }
  const box = selectedBox();
  const guesses = box?.top_labels?.length ? box.top_labels : box?.status ? [box] : visit().guesses;
  const line = ({ label, confidence }) => html`
    <li style=${{ "--share": percent(confidence) }}><span>${label}</span>${percent(confidence)}</li>
  `;
  return html`<ol id="guesses" aria-label="The model's guesses">${guesses.map(line)}</ol>`;
}

function Count({ label, value, hint, onSet }) {
  const onChange = ({ target }) => {
    if (target.reportValidity()) perform({ run: () => onSet(target.valueAsNumber || null) });
  };
  // The field keeps its own text while it is typed in, however often the page is drawn.
  const follow = (input) => {
    if (input && input !== document.activeElement) input.value = value ?? "";
  };
  return html`
    <input
      type="number"
      min="1"
      max="99999"
      aria-label=${label}
      placeholder=${hint}
      ref=${follow}
      onChange=${onChange}
      onKeyDown=${(event) => event.key === "Enter" && event.target.blur()}
    />
  `;
}

function Counts() {
  const { count, others = [] } = answerOf(visit());
  const other = (one, n) => html`
    <span class="other" key=${one.label}>
      <span dir="auto">and ${one.label}</span>
      <${Count}
        label=${`Count of ${one.label}`}
        value=${one.count}
        onSet=${(value) => setOthers(others.with(n, { ...one, count: value }))}
      />
      <button
        type="button"
        aria-label=${`Remove ${one.label}`}
        onClick=${() => perform({ run: () => setOthers(others.toSpliced(n, 1)) })}
      >
        ×
      </button>
    </span>
  `;
  return html`
    <div class="row" id="counts" key=${visit().id}>
      Count
      <${Button} does="fewer" bare aria-label="One fewer">−<//>
      <${Count} label="Count" value=${count} hint=${mostFound(visit()) || ""} onSet=${setCount} />
      <${Button} does="more" bare aria-label="One more">+<//>
      ${others.map(other)}
      <${Button} does="second">Second species<//>
    </div>
  `;
}

// Drawing the state. Names and paths only ever reach the page as text nodes.

import {
  boxesOf,
  chosen,
  current,
  frames,
  hasOnlyDoubts,
  isBoxed,
  isDoubtful,
  isShown,
  keyedClasses,
  state,
} from "./state.js";

const TILE_GAP_PX = 6;
const LARGEST_TILE_PX = 320;
const LONG = 3; // Frames that are wider than this many heights get the whole width of the window.

export const $ = (id) => document.getElementById(id);
export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => `${100 * share}%`;
const aspect = (frame) => (frame.width && frame.height ? frame.width / frame.height : 4 / 3);

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

export function say(text, problem = false) {
  Object.assign($("message"), {
    textContent: text,
    title: text,
    className: problem ? "problem" : "",
  });
}

export function render(commands) {
  const { view } = state;
  const done = view.total - view.waiting;
  $("file").textContent = view.file;
  Object.assign($("bar"), { max: view.total || 1, value: done });
  $("progress").textContent = `${done.toLocaleString("en")} of ${count(view.total, "frame")} done`;
  $("stale").hidden = !view.stale;
  $("finished").hidden = Boolean(view.group);
  $("tally").textContent =
    `${count(view.total, "frame")} went to review. The model accepted ` +
    `${count(view.statuses.accept ?? 0, "frame")}, with ${count(view.statuses.error ?? 0, "error")} besides.`;
  document.querySelector("main").hidden = !view.group;
  document.body.classList.toggle("boxed", isBoxed());
  document.body.classList.toggle("long", Boolean(view.group) && aspect(frames()[0]) > LONG);
  renderKeys(commands);
  if (view.group) {
    renderFrame(current());
    renderFacts(current());
    renderTiles();
  }
}

function keyButton(key, caption, text) {
  const button = make("button", "", make("kbd", "", caption), " ", text);
  Object.assign(button, { type: "button", tabIndex: -1 }).dataset.key = key;
  return button;
}

function renderKeys(commands) {
  const classes = keyedClasses().map(([name, key]) => keyButton(key, key, name));
  $("classes").replaceChildren(
    ...(current() ? [...classes, keyButton("n", "N", "New or other class")] : []),
  );
  const listed = commands.filter((command) => command.text);
  $("keys").replaceChildren(
    ...listed.map(({ key, caption, text }) => keyButton(key, caption, text)),
  );
}

function renderFrame(frame) {
  $("canvas").style.setProperty("--aspect", aspect(frame));
  const length = Math.max(aspect(frame), 1 / aspect(frame));
  $("canvas").style.setProperty("--zoom", state.zoom ? Math.max(3, length / 4) : 1);
  $("boxes").replaceChildren(...boxesOf(frame).map((box, number) => drawBox(frame, box, number)));
  $("flaws").replaceChildren(...drawFlaws(frame));
  place($("seen"), frame.region ?? [0, 0, 1, 1]).classList.toggle("part", Boolean(frame.region));
  $("flaw-tint").hidden = !(state.heat && frame.flaw_tint);
  if (frame.flaw_tint) $("flaw-tint").src = frame.flaw_tint;
  $("heat").hidden = !(state.heat && frame.heat && !frame.flaw_tint);
  if (frame.heat) drawHeat(frame.heat);
}

/** Shows `address` in the large picture's place or, with none, `text`. */
export function renderPicture(address, text) {
  if (address) $("picture").src = address;
  $("canvas").hidden = !address;
  Object.assign($("placeholder"), { hidden: Boolean(address), textContent: text ?? "" });
}

const inShares = (frame, { xyxy_px }) =>
  xyxy_px.map((px, i) => px / (i % 2 ? frame.height : frame.width));

function place(element, [left, top, right, bottom]) {
  Object.assign(element.style, {
    left: percent(left),
    top: percent(top),
    width: percent(right - left),
    height: percent(bottom - top),
  });
  return element;
}

function drawFlaws(frame) {
  const flaws = state.heat ? (frame.flaws ?? []) : [];
  return flaws.map((flaw) => place(make("div", "flaw"), inShares(frame, flaw)));
}

export function drawBox(frame, box, number = null) {
  const [left, top] = inShares(frame, box);
  const element = place(make("div", "box"), inShares(frame, box));
  element.classList.toggle("doubtful", isDoubtful(box));
  if (number !== null) {
    element.classList.toggle("selected", number === state.selected);
    element.classList.toggle("high", top < 0.06);
    element.classList.toggle("right", left > 0.7);
    element.append(
      make(
        "span",
        "tag",
        box.label === null ? "name it" : box.label + (isDoubtful(box) ? "?" : ""),
      ),
    );
    element.firstChild.dataset.box = number;
  }
  return element;
}

function drawHeat(levels) {
  const side = Math.floor(Math.sqrt(levels.length));
  const pixels = new ImageData(side, side);
  for (let i = 0; i < side * side; i++) {
    const hot = Math.max(0, 2 * levels[i] - 255); // From clear, through magenta, to yellow.
    pixels.data.set([255, 0.9 * hot, 160 - 0.5 * hot, 128 * (levels[i] / 255) ** 1.5], 4 * i);
  }
  Object.assign($("heat"), { width: side, height: side })
    .getContext("2d")
    .putImageData(pixels, 0, 0);
}

function renderFacts(frame) {
  const number = frame.frame === null ? "" : `, frame ${frame.frame}`;
  const time = frame.captured_at ? ` · ${frame.captured_at.slice(0, 19).replace("T", " ")}` : "";
  $("why").textContent = frame.why.join(" ");
  $("source").textContent = `${frame.source ?? "No file"}${number}${time}`;

  const selected = boxesOf(frame)[state.selected];
  const box = selected?.status ? selected : null;
  const [score, { threshold }] = [(box ?? frame).ood_score, frame];
  $("gauge").hidden = score === null;
  $("score").textContent =
    score === null ? "No score" : `${score.toFixed(2)}, threshold ${threshold.toFixed(2)}`;
  const margin = (score - threshold) / (Math.max(0, state.view.widest_margin) || 1);
  const excess = Math.sign(margin) * Math.sqrt(Math.min(1, Math.abs(margin))); // One outlier must not flatten the rest.
  $("needle").style.left = percent(0.4 + excess * (excess > 0 ? 0.6 : 0.4));

  if (frame.has_labels) {
    renderGuesses(frame, box);
  } else {
    const scores = (frame.flaws ?? []).map(({ score }) => score.toFixed(1));
    $("guesses-title").textContent = "Flaws";
    $("guesses").replaceChildren(scores.join(", ") || "None marked");
  }
}

function renderGuesses(frame, box) {
  let guesses = frame.detections ?? frame.top_labels;
  if (box) guesses = box.top_labels.length ? box.top_labels : [box];
  $("guesses-title").textContent = isBoxed() && !box ? "The model's boxes" : "Best guesses";
  const lines = guesses.map(({ label, confidence }) => {
    const line = make("li", "", make("span", "", label), `${Math.round(100 * confidence)}%`);
    line.style.setProperty("--share", percent(confidence));
    return line;
  });
  $("guesses").replaceChildren(...(lines.length ? lines : ["None"]));
}

const names = (boxes) => [...new Set(boxes.map((box) => box.label))].join(", ");

function badge(frame) {
  const { answer } = frame;
  if (state.drafts.has(frame.id)) return ["edited", "not saved yet"];
  if (state.leftOut.has(frame.id)) return ["out", "left out"];
  if (answer?.boxes) return ["done", `✓ ${names(answer.boxes) || "empty"}`];
  if (answer) return ["done", `✓ ${answer.label ?? "cannot tell"}`];
  if (state.pictures.get(frame.id)?.problem) return ["lost", "no picture"];
  // Saving the frame vouches for its solid boxes too, so their names must be in sight.
  return ["", names(boxesOf(frame).filter((box) => !isDoubtful(box)))];
}

export function renderTiles() {
  const { view } = state;
  const all = frames();
  if (!all.length) return;
  const events = [...new Set(all.map((frame) => frame.event).filter(Boolean))];
  const bursts = events.length
    ? ` in ${count(events.length + all.filter((f) => !f.event).length, "burst")}`
    : "";
  const target = chosen().filter((frame) => !state.pictures.get(frame.id)?.problem);
  let effect = `labels ${count(target.length, "frame")}`;
  if (isBoxed()) {
    const doubts = target.filter(hasOnlyDoubts).length;
    effect =
      state.selected === null
        ? `names and saves ${count(doubts, "frame")} with only dashed boxes`
        : "names the selected box";
  }
  $("group-title").textContent =
    `Group ${(view.group.number + 1).toLocaleString("en")} of ${view.groups.toLocaleString("en")}`;
  $("group-note").textContent = ` · ${count(all.length, "frame")}${bursts} · a class key ${effect}`;

  // The widest tiles with which every frame is in sight at once.
  const { clientWidth, clientHeight } = $("tiles");
  const shape = aspect(all[0]);
  const fit = (columns) =>
    Math.min(
      (clientWidth + TILE_GAP_PX) / columns - TILE_GAP_PX,
      ((clientHeight + TILE_GAP_PX) / Math.ceil(all.length / columns) - TILE_GAP_PX) * shape,
      LARGEST_TILE_PX * Math.max(1, shape / LONG),
    );
  const columns = all.reduce((best, _, i) => (fit(i + 1) >= fit(best) ? i + 1 : best), 1);
  $("tiles").style.gridTemplateColumns = `repeat(${columns}, ${Math.floor(fit(columns))}px)`;
  $("tiles").replaceChildren(
    ...all.map((frame, number) => {
      const [kind, text] = badge(frame);
      const tile = make(
        "button",
        `tile ${kind} ${number === state.cursor ? "current" : ""}`,
        thumbnail(frame),
      );
      Object.assign(tile, { tabIndex: -1, title: frame.source ?? "" }).dataset.frame = number;
      tile.style.aspectRatio = shape;
      const boxes = boxesOf(frame).map((box) => drawBox(frame, box));
      if (isShown(frame)) tile.append(make("div", "boxes", ...drawFlaws(frame), ...boxes));
      if (frame.event && events.length > 1)
        tile.append(make("span", "burst", `${events.indexOf(frame.event) + 1}`));
      if (text) tile.append(make("span", "badge", text));
      return tile;
    }),
  );
}

const thumbnail = (frame) => state.pictures.get(frame.id)?.image ?? "";

// The classes, and the other buttons that save.

import { hasOnlyDoubts } from "../boxes.js";
import { CLASS_KEYS, keyOf } from "../classkeys.js";
import { classCommand } from "../commands.js";
import { shownLabel } from "../labelling.js";
import { frame, noun, state, targets, visit } from "../state.js";
import { count } from "../words.js";
import { Button, Message, html } from "./basics.js";

const MOST_LETTERS = 220; // On the classes' buttons. More would leave the pictures no room.

/** Those with keys, and then the commonest others that fit. */
function classesWithButtons() {
  const keyed = CLASS_KEYS.map((key) => state.keys.get(key)).filter(Boolean);
  const others = state.summary.classes.filter((name) => !keyOf(name));
  const fits = (_, n) => [...keyed, ...others.slice(0, n + 1)].join("  ").length <= MOST_LETTERS;
  return [...keyed, ...others.filter(fits).sort()];
}

/** What choosing a class would do now. */
function effect() {
  if (state.work.alone) return "Label this frame:";
  if (!visit().boxed) return `Label ${count(targets().length, noun())}:`;
  if (state.work.box !== null) return "Name this box:";
  return `Name dashed boxes in ${count(targets().filter(hasOnlyDoubts).length, "frame")}:`;
}

const Saving = (given) => html`<${Button} data-saves="yes" ...${given} />`;

function ClassButtons() {
  const button = (name) => {
    const does = { key: keyOf(name), ...classCommand(name) };
    const text = name === visit().good ? `${name} (this part only)` : name;
    return html`<${Saving} key=${name} does=${does}>${text}<//>`;
  };
  return html`
    <div class="row" id="classes">
      <strong id="effect">${effect()}</strong>
      ${classesWithButtons().map(button)}
      <${Button} does="name">${state.keys.size ? "Other class…" : "Name a class…"}<//>
      ${!visit().boxed && html`<${Saving} does="empty">Empty<//>`}
    </div>
  `;
}

function Answers() {
  const { boxed, answer } = visit();
  const saving = boxed
    ? "Save boxes"
    : `${answer?.label ? "Save" : "This one is"} ${shownLabel(visit())}`;
  return html`
    <${Saving} does="unsure">Cannot tell<//>
    <${Saving} does="saveAll">${boxed ? "Save all ticked" : "All ticked as shown"}<//>
    ${boxed && html`<${Saving} does="empty">Empty<//>`}
    <${Saving} does="emptyAll">All ticked are empty<//>
    <${Saving} does="save">${saving}<//>
  `;
}

export function Footer() {
  const takesLabel = visit() && !frame().error;
  return html`
    <footer>
      <div class="row">
        <${Button} does="back">Previous group<//>
        <${Button} does="onward">Next group<//>
        <${Button} does="undo">Undo<//>
        ${takesLabel && html`<${Answers} />`}
        <${Message} id="message" />
      </div>
      ${takesLabel && html`<${ClassButtons} />`}
    </footer>
  `;
}

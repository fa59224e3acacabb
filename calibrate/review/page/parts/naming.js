// Typing a class's name, with completion.

import { COMMANDS, perform } from "../commands.js";
import { addSpecies, applyClass } from "../labelling.js";
import { say, state, visit } from "../state.js";
import { distinct, loose } from "../words.js";
import { Component, Dialog, close, html } from "./basics.js";

const NEAR = 0.55; // One wrong letter in a name of six leaves 0.71.

/** The share of their pairs of letters that two names have in common. */
function likeness(...names) {
  const pairs = (name) => distinct([...`${name} `].map((letter, n) => ` ${name}`[n] + letter));
  const [a, b] = names.map(pairs);
  return (2 * a.filter((pair) => b.includes(pair)).length) / (a.length + b.length);
}

/**
 * The classes that `typed` could begin, the likeliest first, then `typed` as a new class, and then
 * those that it could misspell. They come last, or Enter would save a new roe deer as a red deer.
 */
function completions(typed, classes, former) {
  const [start, name] = [loose(typed), typed.trim().replace(/\s+/g, " ")];
  const tests = [
    (known) => known === start,
    (known) => known.startsWith(start),
    (known) => known.includes(` ${start}`),
  ];
  const sorted = classes.toSorted((a, b) => a.localeCompare(b));
  const found = distinct(tests.flatMap((test) => sorted.filter((known) => test(loose(known)))));
  const isNew = name && !found.some((known) => loose(known) === start) && name !== former;
  const near = (found.length ? [] : sorted)
    .map((known) => ({ name: known, near: likeness(start, loose(known)) }))
    .filter((known) => known.near >= NEAR)
    .sort((a, b) => b.near - a.near);
  return [...found.map((known) => ({ name: known })), ...(isNew ? [{ name, isNew }] : []), ...near];
}

/** Enter takes the marked line, and a click or a touch takes any. */
export class NameField extends Component {
  state = { typed: "", marked: 0 };

  componentDidMount() {
    this.input.focus();
  }

  render({ classes, onName, former, verb = "" }, { typed, marked }) {
    const options = completions(typed, classes, former);
    const onKeyDown = (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (step) this.setState({ marked: (marked + step + options.length) % options.length || 0 });
      if (event.key === "Enter" && !event.isComposing) {
        const chosen = completions(event.target.value, classes, former)[marked];
        if (chosen && (event.target.value.trim() || marked)) onName(chosen.name);
      }
      if (step || event.key === "Enter") event.preventDefault();
    };
    const isMarked = (n) => n === marked && Boolean(typed.trim() || marked);
    const text = ({ name, isNew, near }) => {
      if (isNew) return `New class “${name}”`;
      return near && !verb ? `Did you mean ${name}?` : verb + name;
    };
    const option = (one, n) => html`
      <button
        type="button"
        role="option"
        aria-selected=${isMarked(n)}
        ref=${(line) => void (isMarked(n) && line?.scrollIntoView({ block: "nearest" }))}
        onClick=${() => onName(one.name)}
      >
        <span dir="auto">${text(one)}</span>
      </button>
    `;
    return html`
      <input
        id="typed"
        aria-label="Class name"
        placeholder="Type a name"
        maxlength="100"
        autofocus
        autocomplete="off"
        autocapitalize="none"
        dir="auto"
        ref=${(input) => void (this.input = input)}
        onInput=${(event) => this.setState({ typed: event.target.value, marked: 0 })}
        onKeyDown=${onKeyDown}
      />
      <div id="options" role="listbox" aria-label="Classes">${options.map(option)}</div>
    `;
  }
}

export function Naming() {
  const isSecond = state.dialog === "second";
  const classes = distinct([...state.summary.classes, ...state.keys.values()]);
  if (!isSecond && COMMANDS.empty.applies()) classes.push(state.summary.empty);
  const onName = (name) => {
    if (state.asking) return say("The last label is still being saved. Choose it again.", true);
    close();
    perform({ applies: visit, run: () => (isSecond ? addSpecies : applyClass)(name) });
  };
  return html`
    <${Dialog} id="naming" title=${isSecond ? "Second species" : "Class"}>
      <${NameField} classes=${classes} onName=${onName} />
    <//>
  `;
}

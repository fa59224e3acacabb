// What the other parts are made of. Preact writes every name and path as text, never as markup.

import { COMMANDS, perform } from "../commands.js";
import { state, update } from "../state.js";
import htm from "../vendor/htm-3.1.1.js";
import { Component, createRef, h, render } from "../vendor/preact-11.3.0.js";

export { Component, render };
export const html = htm.bind(h);

const CAPS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Delete: "Del" };
export const Key = ({ name }) => html`<kbd>${CAPS[name] ?? name.replace("Shift+", "⇧")}</kbd>`;

/** A command's button, if it applies now. With `bare`, its key is only in its tooltip. */
export function Button({ does, bare, children, pressed, ...more }) {
  const command = COMMANDS[does] ?? does;
  if (!command.applies()) return null;
  // The second click of a double click may land on a button that saves what came next.
  const onClick = (event) => (event.detail < 2 || !more["data-saves"]) && perform(command);
  return html`
    <button
      type="button"
      id=${COMMANDS[does] && does}
      title=${command.help && `${command.help} (${command.key})`}
      aria-pressed=${pressed}
      onClick=${onClick}
      ...${more}
    >
      ${command.key && !bare && html`<${Key} name=${command.key} />`}
      <span dir="auto">${children}</span>
    </button>
  `;
}

/** An element that tells `onSize` its size. */
export class Measured extends Component {
  element = createRef();
  observer = new ResizeObserver(
    ([
      {
        contentRect: { width, height },
      },
    ]) => this.props.onSize({ width: width || 1, height: height || 1 }),
  );

  componentDidMount() {
    this.observer.observe(this.element.current);
  }

  componentWillUnmount() {
    this.observer.disconnect();
  }

  render({ onSize, children, ...more }) {
    return html`<div ref=${this.element} ...${more}>${children}</div>`;
  }
}

export const close = () => update({ dialog: null });

export class Dialog extends Component {
  element = createRef();

  componentDidMount() {
    this.element.current.showModal();
  }

  render({ title, children, id }) {
    return html`
      <dialog ref=${this.element} id=${id} aria-label=${title} onClose=${close}>
        <header>
          <h2>${title}</h2>
          <button type="button" onClick=${close}>${id === "naming" ? "Cancel" : "Close"}</button>
        </header>
        ${children}
        <${Message} />
      </dialog>
    `;
  }
}

export function Message({ id }) {
  const { text, problem } = state.message;
  const kind = problem ? "message problem" : "message";
  return html`<p id=${id} class=${kind} role="status" dir="auto">${text}</p>`;
}

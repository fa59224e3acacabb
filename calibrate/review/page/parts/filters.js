import { browse } from "../moving.js";
import { noun, state } from "../state.js";
import { count, distinct } from "../words.js";
import { html } from "./basics.js";

const STATUSES = [
  ["waiting", "Waiting"],
  ["accepted", "Accepted"],
  ["labelled", "Labelled"],
  ["unsure", "Cannot tell"],
  ["error", "Errors"],
  ["all", "Everything"],
];
const ORDERS = [
  ["looks", "By looks"],
  ["time", "By time"],
];
const UNITS = [
  [false, "Visits"],
  [true, "Frames"],
];

let wasPointed = false;

function change(field, value, event) {
  // After a click the keys go back to labelling. Someone who came by Tab stays where they are.
  if (wasPointed && event.target.matches("select")) event.target.blur();
  browse({ ...state.work.filter, [field]: value });
}

function Choice({ field, caption, options }) {
  const chosen = options.findIndex(([value]) => value === state.work.filter[field]);
  return html`
    <label>
      ${caption}
      <select
        name=${field}
        aria-label=${caption ?? field.replace("_", " ")}
        value=${chosen}
        onChange=${(event) => change(field, options[event.target.value][0], event)}
      >
        ${options.map(([, text], n) => html`<option value=${n}>${text}</option>`)}
      </select>
    </label>
  `;
}

/** The field keeps its own value, since a date is not whole while it is being typed. */
function Day({ field, caption }) {
  const onChange = (event) => {
    const day = event.target.value || undefined;
    if (!day || day >= "1000") change(field, day, event);
  };
  const follow = (input) => {
    if (input && input !== document.activeElement) input.value = state.work.filter[field] ?? "";
  };
  return html`
    <label>
      ${caption}
      <input type="date" name=${field} max="9999-12-31" ref=${follow} onChange=${onChange} />
    </label>
  `;
}

/** The chosen name stays in the list, even once no frame has it. */
const anyOr = (names, chosen) => [
  [undefined, "Any"],
  ...distinct([...names, chosen ?? []].flat()).map((name) => [name, name]),
];

export function Filters() {
  const { species, cameras, has_visits, matching } = state.summary;
  const { filter } = state.work;
  return html`
    <div
      id="filters"
      onPointerDown=${() => (wasPointed = true)}
      onKeyDown=${() => (wasPointed = false)}
    >
      <${Choice} field="status" caption="Show" options=${STATUSES} />
      <${Choice}
        field="species"
        caption=${cameras.length && noun() !== "part" ? "Species" : "Class"}
        options=${anyOr(species, filter.species)}
      />
      <${Choice} field="camera" caption="Camera" options=${anyOr(cameras, filter.camera)} />
      <${Day} field="first_day" caption="From" />
      <${Day} field="last_day" caption="to" />
      <${Choice} field="order" options=${ORDERS} />
      ${has_visits && html`<${Choice} field="by_frame" options=${UNITS} />`}
      <span id="matching">${count(matching, noun())}</span>
    </div>
  `;
}

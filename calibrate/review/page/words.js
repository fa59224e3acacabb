export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
export const distinct = (values) => [...new Set(values)];

/** The same for `Striped skunk` and `striped_skunk`, as on the server. */
export const loose = (name) =>
  name
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\s_-]+/g, " ")
    .trim();

/** What a person said, or null. */
export function saying(answer) {
  if (!answer) return null;
  if (answer.boxes) return distinct(answer.boxes.map((box) => box.label)).join(", ") || "empty";
  if (!answer.label) return "cannot tell";
  const named = ({ label, count }) => (count ? `${label} ×${count}` : label);
  return [answer, ...(answer.others ?? [])].map(named).join(" + ");
}

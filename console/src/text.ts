const CONTROLS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]/g;

/** What could hide or reorder other text is shown as a code. */
export const printable = (text: string) =>
  text
    .replaceAll("\r\n", "\n")
    .replace(CONTROLS, (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`);

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
export const amount = (value: number) => COMPACT.format(value);
export const exact = (value: number) => value.toLocaleString("en");
export const count = (value: number, noun: string) =>
  `${exact(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (part: number, whole: number) =>
  whole ? `${Math.round((100 * part) / whole)}%` : "–";

/** `max_turns` as "Max turns". */
export const words = (name: string) =>
  name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

export const asText = (value: unknown) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);

export const moment = (time: string) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

const RELATIVE = new Intl.RelativeTimeFormat("en");
const UNITS = [
  ["day", 86_400],
  ["hour", 3_600],
  ["minute", 60],
] as const;

export function relative(time: string) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const unit = UNITS.find(([, size]) => Math.abs(seconds) >= size);
  return unit ? RELATIVE.format(Math.round(seconds / unit[1]), unit[0]) : "just now";
}

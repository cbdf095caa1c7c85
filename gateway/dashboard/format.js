// Formats numbers for display. A missing value is shown as a dash.

const NONE = "–";
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const time = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

/** @typedef {(value: number | null) => string} Format */

/** @type {(format: (value: number) => string) => Format} */
const orDash = (format) => (value) => (value === null || !Number.isFinite(value) ? NONE : format(value));

export const count = orDash(whole.format);
export const compact = orDash(short.format);
export const clock = orDash(time.format);
export const rate = orDash((value) => `${value < 100 ? tenths.format(value) : whole.format(value)}/s`);

/** Shows 0% or 100% only for exactly those values, never as a result of rounding. */
export const percent = orDash((share) => {
  if (share === 0 || share === 1) return `${share * 100}%`;
  if (share < 0.0005) return "<0.1%";
  return share >= 0.9995 ? ">99.9%" : `${(share * 100).toFixed(1)}%`;
});

export const latency = orDash((seconds) => {
  if (seconds < 999.5e-6) return `${whole.format(seconds * 1e6)} µs`;
  return seconds < 0.9995 ? `${short.format(seconds * 1e3)} ms` : `${tenths.format(seconds)} s`;
});

export const span = orDash((seconds) => {
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
});

export const bytes = orDash((size) => {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 4);
  return `${tenths.format(size / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
});

/** @type {(amount: number, noun: string) => string} */
export const pluralize = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

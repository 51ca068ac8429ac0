import { hash } from "node:crypto";

/** Returns the hexadecimal SHA-256 of the values as JSON. Property names and their order affect the result. */
export function hashJson(...values: unknown[]): string {
  return hash("sha256", JSON.stringify(values));
}

/** Maps the values to a uniform number in [0, 1). Use it for draws that must not change when other rows are added or removed. */
export function hashToFraction(...values: unknown[]): number {
  return Number.parseInt(hashJson(...values).slice(0, 12), 16) / 2 ** 48;
}

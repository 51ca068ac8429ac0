import { availableParallelism } from "node:os";

/** Returns TRIPTYCH_THREADS if it is set, and otherwise the core count, capped at `maxDefault`. */
export function getThreadCount(maxDefault = Infinity): number {
  const configuredCount = Math.floor(Number(process.env.TRIPTYCH_THREADS));
  return configuredCount >= 1 ? configuredCount : Math.min(maxDefault, availableParallelism());
}

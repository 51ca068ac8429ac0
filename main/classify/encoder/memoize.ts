/** Returns a function that calls `create` once per process for each distinct argument list. Arguments must be JSON values. */
export function memoize<Args extends unknown[], Result>(create: (...args: Args) => Result): (...args: Args) => Result {
  const cache = new Map<string, Result>();
  return (...args) => cache.getOrInsertComputed(JSON.stringify(args), () => create(...args));
}

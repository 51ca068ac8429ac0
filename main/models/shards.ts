import { resolve } from "node:path";

/** Captures the shard count. */
const SHARD_SUFFIX = /-\d{5}-of-(\d{5})\.gguf$/;

/** Returns the absolute paths of all shards of a split GGUF in order, given any one. Any other model has one path. */
export function listShardPaths(path: string): [string, ...string[]] {
  const absolutePath = resolve(path);
  const paddedCount = SHARD_SUFFIX.exec(path)?.[1];
  if (paddedCount === undefined) return [absolutePath];
  const getShardPath = (shardNumber: number) =>
    absolutePath.replace(SHARD_SUFFIX, `-${String(shardNumber).padStart(5, "0")}-of-${paddedCount}.gguf`);
  return [getShardPath(1), ...Array.from({ length: Number(paddedCount) - 1 }, (_, index) => getShardPath(index + 2))];
}

/** Returns the path that identifies a model: absolute, without a trailing slash, and of its first shard. */
export function getCanonicalModelPath(path: string): string {
  return listShardPaths(path)[0];
}

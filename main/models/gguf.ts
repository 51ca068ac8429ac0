import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { basename } from "node:path";
import { type GgufFileInfo, GgufInsights, type Llama, readGgufFileInfo } from "node-llama-cpp";
import { UserError } from "../lib/errors.ts";
import { formatList } from "../lib/format.ts";
import { getChatTemplate } from "./chat-template.ts";
import { assertNotLfsPointer } from "./lfs-pointer.ts";
import { listShardPaths } from "./shards.ts";

function createNotGgufError(path: string, reason: string): UserError {
  return new UserError(
    "invalid_input",
    `${path} is not a GGUF language model: ${reason}. Choose a .gguf file, or the extractive summarizer.`,
  );
}

async function readShardHeader(shardPath: string): Promise<GgufFileInfo> {
  await assertNotLfsPointer(shardPath);
  return readGgufFileInfo(shardPath, { sourceType: "filesystem", spliceSplitFiles: false, logWarnings: false }).catch(
    () => Promise.reject(createNotGgufError(shardPath, "it has no readable GGUF header")),
  );
}

/** Returns the offset at which the shard's last tensor ends. Only `firstHeader` describes the architecture. */
async function computeExpectedBytes(header: GgufFileInfo, firstHeader: GgufFileInfo, llama?: Llama): Promise<number> {
  const lastTensor = header.tensorInfo?.toSorted((a, b) => Number(a.fileOffset) - Number(b.fileOffset)).at(-1);
  const { modelSize: lastTensorBytes } = await GgufInsights.from(
    { ...firstHeader, fullTensorInfo: lastTensor ? [{ ...lastTensor, offset: 0, fileOffset: 0 }] : [] },
    llama,
  );
  return Math.max(header.metadataSize, Number(lastTensor?.fileOffset ?? 0) + lastTensorBytes);
}

function isCausalLanguageModel({ architectureMetadata }: GgufFileInfo): boolean {
  const { context_length, attention } = architectureMetadata as {
    context_length?: number;
    attention?: { causal?: boolean };
  };
  return Boolean(context_length) && attention?.causal !== false;
}

/** Throws unless `path` is a complete GGUF language model with a chat template. Reads only the headers. */
export async function validateGguf(path: string, llama?: Llama): Promise<void> {
  if (!existsSync(path)) {
    throw new UserError(
      "not_found",
      `There is no file ${path}. If the model was removed from the library, add it again or choose another.`,
    );
  }
  if ((await stat(path)).isDirectory()) throw createNotGgufError(path, "it is a folder");
  const shardPaths = listShardPaths(path);
  const missingFiles = shardPaths.filter((shardPath) => !existsSync(shardPath)).map((shardPath) => basename(shardPath));
  if (missingFiles.length > 0) {
    throw new UserError(
      "not_found",
      `${basename(path)} is one of ${shardPaths.length} files of a split model. Put ${formatList(missingFiles)} in the same folder.`,
    );
  }

  const [firstShardPath] = shardPaths;
  const firstHeader = await readShardHeader(firstShardPath);
  for (const shardPath of shardPaths) {
    const header = shardPath === firstShardPath ? firstHeader : await readShardHeader(shardPath);
    const expectedBytes = await computeExpectedBytes(header, firstHeader, llama);
    const { size } = await stat(shardPath);
    if (size < expectedBytes) {
      throw new UserError(
        "corrupt_data",
        `${shardPath} is truncated: it has ${size} bytes, and its header requires ${expectedBytes}. Copy it again.`,
      );
    }
    const shardCount = (header.metadata as { split?: { count?: number } }).split?.count ?? 1;
    if (shardCount > shardPaths.length) {
      throw new UserError(
        "invalid_input",
        `${shardPath} is one of ${shardCount} files of a split model. Copy all of them, with their original names.`,
      );
    }
    if (!isCausalLanguageModel(firstHeader)) throw createNotGgufError(shardPath, "it does not generate text");
  }
  getChatTemplate(firstHeader.metadata, basename(firstShardPath));
}

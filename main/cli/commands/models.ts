import { resolve } from "node:path";
import { Argument, type Command, Option } from "commander";
import type { Api } from "../../api/router.ts";
import { UserError } from "../../lib/errors.ts";
import { formatBytes } from "../../lib/format.ts";
import { ProgressReporter } from "../../lib/progress.ts";
import { CUDA_PACKS, CUDA_VERSIONS, PACK_LICENCE_FILE } from "../../models/cuda-pack.ts";
import { getLibraryDirectory } from "../../models/library.ts";
import { MODEL_SETS, type ModelSetName } from "../../models/model-sets.ts";
import { writeStderr } from "../output.ts";
import { ProgressLine } from "../progress.ts";
import { printTable } from "../tables.ts";

async function configureNetwork(url: string): Promise<void> {
  const { applySystemNetworkSettings } = await import("../../models/network-settings.ts");
  const proxyHost = await applySystemNetworkSettings(url);
  if (proxyHost) writeStderr(`The proxy is ${proxyHost}.`);
}

/** Returns the models' paths. A model that the hub refuses is reported after the others have been fetched. */
export async function fetchModelSet(setName: ModelSetName, outputDirectory: string): Promise<string[]> {
  const { fetchModel, getHubUrl } = await import("../../models/fetch.ts");
  const { HubAccessError } = await import("../../models/download.ts");
  await configureNetwork(getHubUrl());
  const paths: string[] = [];
  const errorMessages: string[] = [];
  for (const download of MODEL_SETS[setName]) {
    try {
      using progressLine = new ProgressLine();
      const progress = new ProgressReporter((update) => progressLine.show(update));
      paths.push(await fetchModel(download, outputDirectory, progress, writeStderr));
    } catch (error) {
      if (!(error instanceof HubAccessError)) throw error;
      errorMessages.push(error.message);
      continue;
    }
    writeStderr(`Ready, with its checksum: ${paths.at(-1)}`);
  }
  if (errorMessages.length > 0) throw new UserError("unavailable", errorMessages.join(" "));
  return paths;
}

const PLATFORMS = { linux: "linux", windows: "win32" };

interface FetchFlags {
  out?: string;
  system: keyof typeof PLATFORMS;
  cudaVersion?: string;
}

/** The workstation's driver is unknown on the connected machine, so every version is fetched unless one is named. */
async function fetchCudaPacks({ system, cudaVersion }: FetchFlags, outputDirectory: string): Promise<void> {
  const { fetchCudaPack } = await import("../../models/fetch.ts");
  writeStderr(
    `These libraries are NVIDIA's. Using them means accepting its licence, which the pack holds as ${PACK_LICENCE_FILE}.`,
  );
  const packs = Object.values(CUDA_PACKS).filter(
    (pack) => pack.platform === PLATFORMS[system] && (!cudaVersion || Number(cudaVersion) === pack.cudaVersion),
  );
  await configureNetwork(packs[0]!.archiveUrls[0]!);
  for (const pack of packs) {
    using progressLine = new ProgressLine();
    const path = await fetchCudaPack(
      pack,
      outputDirectory,
      new ProgressReporter((progress) => progressLine.show(progress)),
    );
    progressLine.clear();
    writeStderr(`Ready, with its checksum: ${path}`);
  }
}

/** Returns the message for the user. */
async function addModelToLibrary(api: Api, path: string): Promise<string> {
  using progressLine = new ProgressLine();
  await api.models.add([path]);
  for await (const { progress, results } of await api.models.watchInstalls()) {
    if (progress) progressLine.show(progress);
    const [result] = results;
    if (!result) continue;
    if ("error" in result) throw new UserError(result.error.code, result.error.message);
    return result.message;
  }
  throw new Error("The install status ended without a result.");
}

export function addModelCommands(program: Command, api: Api): void {
  const models = program.command("models").description("list, fetch and add models");

  models
    .command("list", { isDefault: true })
    .description("list the model library")
    .action(async () => {
      const library = await api.models.list();
      if (library.models.length === 0) return writeStderr(`The library at ${library.directory} is empty.`);
      const rows = library.models.map(({ kind, path, bytes }) => [kind, path, formatBytes(bytes)]);
      printTable({
        caption: "Model library",
        header: ["Kind", "Path", "Size"],
        labelColumnCount: 2,
        rows,
      });
    });

  models
    .command("add")
    .description("check a model against its checksums, and copy it into the library")
    .argument("<path...>", ".gguf files, encoders' folders and the CUDA pack")
    .action(async (paths: string[]) => {
      for (const path of paths) writeStderr(await addModelToLibrary(api, resolve(path)));
    });

  models
    .command("verify")
    .description("check every model in the library against its checksums")
    .action(async () => {
      for (const { name, path } of (await api.models.list()).models)
        writeStderr(`${name} is intact: ${await api.models.verify(path)}`);
    });

  models
    .command("fetch")
    .description("on a connected machine, download a set of models with their checksums")
    .addArgument(
      new Argument(
        "[set]",
        "the paper's models with BioClinical ModernBERT, that encoder alone, small models for a machine without a GPU, or NVIDIA's CUDA libraries",
      )
        .choices([...Object.keys(MODEL_SETS), "cuda"])
        .default("standard"),
    )
    .option("--out <folder>", "where the models are saved (default: the model library)")
    .addOption(
      new Option("--system <system>", "with cuda: the workstation's operating system")
        .choices(Object.keys(PLATFORMS))
        .default(process.platform === "win32" ? "windows" : "linux"),
    )
    .addOption(
      new Option("--cuda-version <version>", "the one CUDA pack to fetch, which doctor names (default: both)").choices(
        CUDA_VERSIONS.map(String),
      ),
    )
    .action(async (setName: ModelSetName | "cuda", flags: FetchFlags) => {
      const outputDirectory = resolve(flags.out ?? getLibraryDirectory());
      await (setName === "cuda" ? fetchCudaPacks(flags, outputDirectory) : fetchModelSet(setName, outputDirectory));
    });
}

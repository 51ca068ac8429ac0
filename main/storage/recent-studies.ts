import { join } from "node:path";
import { z } from "zod";
import { ignoreExpectedErrors } from "../lib/errors.ts";
import { ensureDirectory, writeFileAtomic } from "../lib/file-system.ts";
import { readJsonFile } from "../lib/json-file.ts";
import { getAppDataDirectory } from "../lib/paths.ts";
import { recentStudiesSerializer } from "./storage-serializers.ts";
import { isStudyDirectory } from "./study-directory.ts";

const MAX_RECENT_STUDY_COUNT = 8;

function getRecentStudiesPath(): string {
  return join(getAppDataDirectory(), "recent.json");
}

/** Returns the directories of the recently opened studies that still exist, most recent first. */
export async function listRecentStudies(): Promise<string[]> {
  const directories = await readJsonFile(getRecentStudiesPath(), z.unknown())
    .then((stored) => recentStudiesSerializer.deserialize(stored))
    // The list is only a shortcut, so a missing or damaged file must not block the welcome screen.
    .catch(() => []);
  return directories.filter((directory) => ignoreExpectedErrors(() => isStudyDirectory(directory)));
}

export async function addRecentStudy(directory: string): Promise<void> {
  const directories = [...new Set([directory, ...(await listRecentStudies())])].slice(0, MAX_RECENT_STUDY_COUNT);
  ensureDirectory(getAppDataDirectory());
  writeFileAtomic(getRecentStudiesPath(), [JSON.stringify(recentStudiesSerializer.serialize(directories))]);
}

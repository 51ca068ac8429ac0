// The renderer cannot import node:path, and the engine's paths may use either separator.

export function getBaseName(path: string): string {
  return path.replace(/^.*[/\\]/s, "");
}

export function getStudyName(studyDirectory: string): string {
  return getBaseName(studyDirectory).replace(/\.triptych$/, "");
}

export function joinPath(directory: string, name: string): string {
  const separator = directory.includes("\\") ? "\\" : "/";
  return directory.replace(/[/\\]$/, "") + separator + name;
}

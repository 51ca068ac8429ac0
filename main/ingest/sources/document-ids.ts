// A document's note ID is its file's stem, unless only its directory distinguishes it, as in P12/discharge.txt.
import { posix } from "node:path";
import type { SourceFile } from "./source-files.ts";

const DOCUMENT_EXTENSION = /\.(txt|md|rtf|docx|pdf|html?|xml)(\.gz)?$/i;
/** A stem that names a kind of document rather than a patient. */
const GENERIC_STEM = /^(?!.*\d{3}).*(disch|summ|note|letter|report|doc|narrat|^d[cs]\b)/i;
const DISCHARGE_SUMMARY_STEM = /^\D*(disch|summary)\D*$/i;
const NON_NOTE_STEM = /admi|encount|patient|diagnos|label|visit|stay|read.?me|licen/i;
/** The name of a subdirectory of a patient's directory. */
const SUBDIRECTORY_NAME =
  /^((19|20)\d\d([-_.]\d\d){1,2}|(notes?|letters?|documents?|docs|reports?|discharges?|summaries|stay|admission|visit)[-_ ]?\d{0,2})$/i;

const getParentPath = ({ name }: SourceFile) => posix.dirname(name);

/** An archive counts as a directory. */
function listDirectoryNames({ name }: SourceFile): string[] {
  return name
    .split("/")
    .slice(0, -1)
    .map((directoryName) => directoryName.replace(/\.zip$/i, ""));
}

/** Whether only its directory identifies `document`, given how many documents have its base name. */
function needsDirectoryId(document: SourceFile, sameNameCount: number): boolean {
  const { stem } = document;
  if (sameNameCount > 1 && (GENERIC_STEM.test(stem) || !(/\d/.test(stem) || NON_NOTE_STEM.test(stem)))) return true;
  // One patient's directory can be imported later by itself.
  return (
    DISCHARGE_SUMMARY_STEM.test(stem) && (listDirectoryNames(document).length > 1 || /\d/.test(getParentPath(document)))
  );
}

/** Sets `noteId` and `patientDirectory` of each document that is in a per-patient directory. */
export function assignDirectoryNoteIds(files: SourceFile[]): void {
  const documents = files.filter(({ name }) => DOCUMENT_EXTENSION.test(name) && name.includes("/"));
  const patientPaths = new Set<string>();
  for (const sameName of Map.groupBy(documents, ({ name }) => posix.basename(name).toLowerCase()).values()) {
    if (needsDirectoryId(sameName[0]!, sameName.length))
      for (const document of sameName) patientPaths.add(getParentPath(document));
  }

  // Each document gets the shortest suffix of its directories that is unique and does not start with a subdirectory.
  let unassigned = documents.filter((document) => patientPaths.has(getParentPath(document)));
  for (let depth = 1; unassigned.length > 0; depth++) {
    const groups = Map.groupBy(unassigned, (document) => listDirectoryNames(document).slice(-depth).join("/"));
    unassigned = [];
    for (const [pathSuffix, group] of groups) {
      const [patientDirectory = ""] = pathSuffix.split("/");
      const isAmbiguous = SUBDIRECTORY_NAME.test(patientDirectory) || new Set(group.map(getParentPath)).size > 1;
      for (const document of group) {
        if (isAmbiguous && listDirectoryNames(document).length > depth) {
          unassigned.push(document);
        } else {
          document.noteId = `${pathSuffix}/${document.stem}`;
          document.patientDirectory = patientDirectory;
        }
      }
    }
  }
}

/** Returns the note IDs that a file name or path in a table can refer to, longest first. The last is the bare stem. */
export function listCandidateNoteIds(path: string): string[] {
  const segments = path.replace(DOCUMENT_EXTENSION, "").split(/[/\\]/);
  return segments.map((_, startIndex) => segments.slice(startIndex).join("/"));
}

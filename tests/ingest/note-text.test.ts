import { expect, test } from "vitest";
import type { ImportOptions } from "../../main/ingest/import-options.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { importInMemory } from "./memory-import.ts";

const WORDS = "mood sleep improved sertraline 50 mg twice daily café discharged home with sister review".split(" ");

function generateText(length: number, random: SeededRandom): string {
  let text = "";
  while (text.length < length) text += `${random.pick(WORDS)} `;
  return `${text.trim()}.`;
}

const splitAtWidth = (text: string, width: number) => text.match(new RegExp(`[^]{1,${width}}`, "g"))!;

async function importSegments(segmentsByNote: string[][], options?: Partial<ImportOptions>): Promise<string[]> {
  const rows = segmentsByNote.flatMap((segments, noteIndex) =>
    segments.map((NOTE_TEXT, index) => ({ NOTE_ID: `n${noteIndex}`, LINE: index + 1, NOTE_TEXT })),
  );
  const { notes } = await importInMemory({ "notes.csv": new SeededRandom().toShuffled(rows) }, options);
  return notes.map(({ text }) => text);
}

test.for([40, 80, 255, 1950])(
  "rows that are lines, and pieces of %i characters, are joined as they were written",
  async (width) => {
    const random = new SeededRandom("segments", width);
    const paragraph = () => generateText(3 * width + 5, random);
    const notes = [
      [paragraph()],
      ["Lithium 40", "0 missed doses", "", "  Plan: review"],
      ["Course:", paragraph(), "Seen."],
    ];
    const segmentsByNote = notes.map((lines) => lines.flatMap((line) => (line ? splitAtWidth(line, width) : "")));
    expect(await importSegments(segmentsByNote)).toEqual(notes.map((lines) => lines.join("\n")));
  },
);

test("lines that are wrapped at a word are not taken for pieces", async () => {
  const wrappedLines = generateText(6000, new SeededRandom()).match(/\S.{0,78}\S(?= |$)/g)!;
  for (const lines of [wrappedLines, wrappedLines.slice(0, 12)])
    expect(await importSegments([lines])).toEqual([lines.join("\n")]);
});

const DOSE_NOTES = [25, 50, 75, 10, 20, 30].map((dose) => [`Tab sertraline XR ${dose}`, "2 tablets"]);
const buildDoseLine = (length: number) => `${generateText(length, new SeededRandom())} Sertraline 50`.slice(-length);

test.for<[description: string, segmentsByNote: string[][]]>([
  ["one note's two lines", [["Sertraline 50", "2 tablets"]]],
  ["lines of one round length", DOSE_NOTES],
  ["a line of 255 characters", [[buildDoseLine(255), "2 tablets"]]],
  ["a paragraph with a line break", [["Medication:\nSertraline 50", "2 tablets"]]],
])("%s can be pieces, so the import asks before it joins them", async ([, segmentsByNote]) => {
  await expect(importSegments(segmentsByNote)).rejects.toThrow(/note n0 · row 1[^]*--note-rows lines/);
  expect(await importSegments(segmentsByNote, { noteRows: "lines" })).toEqual(
    segmentsByNote.map((lines) => lines.join("\n")),
  );
});

test.for([60, 72, 132])("a word that is cut at %i characters among lines is asked about", async (noteWidth) => {
  const paragraph = `${"Well. ".repeat(60)}Stop lithium.`.slice(-noteWidth - "hium.".length);
  const segmentsByNote = [["Sertraline 50", "2 tablets", ...splitAtWidth(paragraph, noteWidth)]];
  await expect(importSegments(segmentsByNote)).rejects.toThrow(`row 3\nLook at these rows`);
  await expect(importSegments(segmentsByNote)).rejects.toThrow(`--note-width ${noteWidth})`);
  expect(await importSegments(segmentsByNote, { noteWidth })).toEqual([`Sertraline 50\n2 tablets\n${paragraph}`]);
});

test("the longest of a few lines, at a length that no export uses, raises no question", async () => {
  const lines = ["Plan", "Continue with sertraline 50", "2 tablets daily", "review in a week"];
  expect(await importSegments([lines])).toEqual([lines.join("\n")]);
});

test("pieces whose spaces were trimmed are asked about", async () => {
  const pieces = splitAtWidth(generateText(30_000, new SeededRandom()), 255).map((piece) => piece.trim());
  await expect(importSegments([pieces])).rejects.toThrow("--note-width 255");
});

test("rows that meet at the start or the end of a sentence raise no question", async () => {
  expect(await importSegments([["Sertraline 50", "Review soon"]])).toEqual(["Sertraline 50\nReview soon"]);
  expect(await importSegments([["Sertraline 50", ". Review"]])).toEqual(["Sertraline 50. Review"]);
});

test("pieces are joined although an emoji or a converted line ending makes some longer", async () => {
  const random = new SeededRandom();
  const texts = [`🙂 ${generateText(2000, random)}`, generateText(2000, random).replaceAll("daily ", "daily\n")];
  const splitPieces = (text: string) => text.match(/[^]{1,500}/gu)!.map((piece) => piece.replaceAll("\n", "\r\n"));
  expect(await importSegments(texts.map(splitPieces))).toEqual(texts);
});

test("a space after each delimiter is no part of a line", async () => {
  const { notes } = await importInMemory({
    "notes.csv": "note_id, line, text\n1, 1, Sertraline 50\n1, 2, 2 tablets at night",
  });
  expect(notes[0]!.text).toBe("Sertraline 50\n2 tablets at night");
});

test.for<[cell: string, text: string]>([
  ["<div>Mood better.</div><div>GAD-7 &lt; 4 &amp; stable</div>", "Mood better.\nGAD-7 < 4 & stable"],
  ["Dose 50<br>2 tablets<BR/>daily", "Dose 50\n2 tablets\ndaily"],
  ["<table><tr><td>Lithium</td><td>400</td></tr></table>", "Lithium 400"],
  ["Seen by <NAME>, score <5.\nPlan: <b>review</b>", "Seen by <NAME>, score <5.\nPlan: review"],
  ["Seen by <NAME>; a <b and c> d &amp;", "Seen by <NAME>; a <b and c> d &amp;"],
  ["&lt;div&gt;Dose 50&lt;/div&gt;&lt;div&gt;2 &amp;lt; 4&lt;/div&gt;", "Dose 50\n2 < 4"],
  [String.raw`Dose 50\r\n2 tablets\nPlan:\nrest`, "Dose 50\n2 tablets\nPlan:\nrest"],
  [String.raw`Saved in C:\notes\new`, String.raw`Saved in C:\notes\new`],
  ["See https://example.org/plan for the plan.", "See https://example.org/plan for the plan."],
])("the cell %j is read as %j", async ([cell, text]) => {
  expect((await importInMemory({ "notes.csv": [{ note_id: 1, text: cell }] })).notes[0]!.text).toBe(text);
});

test.for([" https://example.org/notes/1.pdf\n", "Binary/12", String.raw`\\files\notes\1.pdf`])(
  "the note %j is only a link",
  async (text) => {
    await expect(importInMemory({ "notes.csv": [{ note_id: 1, text }] })).rejects.toThrow("only a URL");
  },
);

test.for<[cell: string, text: string]>([
  [String.raw`"Said \"no\""`, 'Said "no"'],
  [String.raw`"Height 5'10\", went home"`, `Height 5'10", went home`],
  [String.raw`"\"Fine\",\"calm\" in C:\\"`, '"Fine","calm" in C:\\'],
  [String.raw`"Standard ""quotes"" and C:\"`, 'Standard "quotes" and C:\\'],
])("the quoted cell %s is read as %s, even late in a file", async ([cell, text]) => {
  const earlierRows = Array.from({ length: 60 }, (_, index) => `a${index},"${"Well. ".repeat(3000 + index)}",P`);
  for (const rows of [[], earlierRows]) {
    const { notes } = await importInMemory({
      "notes.csv": ["note_id,text,patient_id", ...rows, `y,${cell},P`, "z,Last.,P"].join("\n"),
    });
    expect(notes.slice(-2).map((note) => note.text)).toEqual([text, "Last."]);
  }
});

test.for<[limit: string, truncate: (text: string) => string]>([
  ["255 characters", (text) => text.slice(0, 255)],
  ["1,234 characters", (text) => text.slice(0, 1234)],
  ["2,000 bytes", (text) => Buffer.from(text).toString("utf8", 0, 2000).replace("\ufffd", "")],
])("notes that end at %s are asked about, and then rejected or kept", async ([limit, truncate]) => {
  const random = new SeededRandom(limit);
  const lengths = [100, 120, 150, 2500, 2600, 2700, 2800, 2900, 3000];
  const files = {
    "notes.csv": lengths.map((length) => ({ note_id: length, text: truncate(generateText(length, random)) })),
  };
  await expect(importInMemory(files)).rejects.toThrow(`6 of 9 notes end mid-sentence at ${limit}`);
  const { notes, result } = await importInMemory(files, { truncatedNotes: "reject" });
  expect([notes.length, result.issueCount]).toEqual([3, 6]);
  expect((await importInMemory(files, { truncatedNotes: "keep" })).notes).toHaveLength(9);
});

test("notes from one template, with one length, are not taken for truncated", async () => {
  const rows = Array.from({ length: 20 }, (_, index) => ({
    note_id: index,
    text: `Stay ${100 + index}. ${"Well. ".repeat(77)}Signed by the attending doctor`.slice(-500),
  }));
  expect((await importInMemory({ "notes.csv": rows })).notes).toHaveLength(20);
});

import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { Command } from "commander";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { expandHomeArguments } from "../../main/cli/arguments.ts";
import { escapeMultilineText } from "../../main/lib/control-characters.ts";
import { resolveTypedPath } from "../../main/lib/paths.ts";
import { runCli } from "../support/cli.ts";
import { runWithoutNetwork } from "../support/network-isolation.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { writeTempFiles, createTempDirectory } from "../support/temp-files.ts";

test("a run continues after stdout closes, expands ~, and escapes control characters in names", async () => {
  const HOME = createTempDirectory();
  const notes = writeTempFiles({ "\u001b[2J\u202Evsc.csv": generateLabelledNotes(60) });
  const run = runCli(
    ["run", "~/studies/s.triptych", notes, "--summarizer", "extractive", "--classifier", "svm", "--out=~/report"],
    { HOME, USERPROFILE: HOME },
  );
  for (const stream of [run.child.stdout, run.child.stderr]) stream!.destroy();
  expect((await run).code).toBe(0);
  expect([existsSync(join(HOME, "report/report.html")), existsSync("~")]).toEqual([true, false]);
  const { stdout } = await runCli(["imports", join(HOME, "studies/s.triptych")]);
  expect(stdout).toContain("extract/vsc.csv");
  const { stderr } = await runCli(["inspect", join(notes, "\u001b[2J\u202Eabsent.csv")]);
  expect(stderr).toContain(String.raw`\u001b[2J\u202eabsent.csv`);
});

test("escaping for a terminal preserves the value of JSON", async () => {
  const textWithControlCharacters = fc.string({
    unit: fc.constantFrom(..."a\\\n\r\t\u001b\u007f\u009b\u200f\u202e\u2066\u2028é".split("")),
  });
  await fc.assert(
    fc.property(textWithControlCharacters, (text) => {
      expect(escapeMultilineText(text)).toMatch(/^([ -~é\t]|\r?\n)*$/);
      expect(JSON.parse(escapeMultilineText(JSON.stringify(text)))).toBe(text);
    }),
  );
});

test("a typed path is unquoted and expanded, and a tilde that is not a path is unchanged", () => {
  expect(["~", ' "~/my studies" ', "$HOME/a/", "~a", "a/~"].map(resolveTypedPath)).toEqual([
    homedir(),
    join(homedir(), "my studies"),
    join(homedir(), "a"),
    resolve("~a"),
    resolve("a/~"),
  ]);
  const program = new Command().option("--out <folder>").option("--site <name>");
  expect(expandHomeArguments(program, ["~", "--out", "~", "--site", "~", "--site=~"])).toEqual([
    homedir(),
    "--out",
    homedir(),
    "--site",
    "~",
    "--site=~",
  ]);
});

test("a full disk and a read-only one are reported, and leave the path, the study and its secrets usable", ({
  skip,
}) => {
  const DISK = createTempDirectory();
  const OUT = createTempDirectory();
  const { stdout, stderr } = runWithoutNetwork(
    skip,
    `mount -t tmpfs -o size=100k none "$DISK" && cd "$DISK" && ! "$@" import s "$NOTES" &&
      mount -o remount,size=4m "$DISK" && "$@" import s "$NOTES" && "$@" recovery-key s > "$OUT/key" &&
      ! "$@" recovery-key s > /dev/full && ! "$@" export s notes > /dev/full &&
      mount -o remount,size=$(( $(du -sk . | cut -f1) + 150 ))k "$DISK" && ! TRIPTYCH_NEW_PASSPHRASE=another-secret "$@" passphrase s &&
      TRIPTYCH_PASSPHRASE=$(cat "$OUT/key") "$@" export s audit &&
      mount -o remount,ro "$DISK" && ! "$@" cohort s && "$@" restore s "$OUT/again"`,
    { DISK, OUT, NOTES: writeTempFiles({ "notes.csv": generateLabelledNotes(3) }) },
  );
  expect(stderr.match(/(?<=^triptych: ).*/gm)).toEqual(
    [
      /^The disk is full/,
      /disk is full.* old one still works/,
      /not all of it. The disk is full/,
      /^The passphrase was not changed. The disk is full/,
      /is read-only/,
    ].map((pattern) => expect.stringMatching(pattern) as string),
  );
  expect(stdout).toMatch(/export,notes: it ended.*,failed,[^]*secret,.*not changed.*,failed,/);
  expect(readdirSync(OUT)).toEqual(["again", "key"]);
});

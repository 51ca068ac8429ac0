import { expect, test } from "vitest";
import { findPassphraseWeakness } from "../../main/lib/passphrase-strength.ts";
import { requireSharedFilePassphrase } from "../../main/storage/secrets.ts";
import { Study } from "../../main/storage/study.ts";
import { createTempDirectory } from "../support/temp-files.ts";

test("short, repeated, sequential and common passphrases are weak", () => {
  const weakPassphrases = ["", "x", "x        ", "xxxxxxxxxxxx", "12345678", "987654321", "Qwertyuiop", "Password123!"];
  expect(weakPassphrases.filter((passphrase) => !findPassphraseWeakness(passphrase))).toEqual([]);
  expect(["between two sites", "the model passphrase", "q7!Lm2#v"].filter(findPassphraseWeakness)).toEqual([]);
});

test("a shared file's passphrase must be strong, and must not open the study", () => {
  using study = Study.create(createTempDirectory(), "the study's own");
  expect(() => requireSharedFilePassphrase(study, "x")).toThrow("fewer than 8 characters");
  expect(() => requireSharedFilePassphrase(study, "the study's own")).toThrow("must not learn");
  expect(() => requireSharedFilePassphrase(study, "between two sites")).not.toThrow();
});

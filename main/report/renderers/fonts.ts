// The fonts of the PDF and the PNGs. Roboto covers Latin, Greek and Cyrillic; the fallback fonts are for site names.
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { create, type Font } from "fontkit";

interface FontPackageFile {
  packageName: string;
  fileName: string;
}

/** The build copies just these files to resources/fonts, because their packages hold every weight and subset (75 MB). */
export const FALLBACK_FONTS = {
  Arabic: { packageName: "@fontsource/noto-sans-arabic", fileName: "noto-sans-arabic-arabic-400-normal.woff" },
  Chinese: { packageName: "@fontsource/noto-sans-sc", fileName: "noto-sans-sc-chinese-simplified-400-normal.woff" },
} satisfies Record<string, FontPackageFile>;

function resolvePackageFile(specifier: string): string {
  return createRequire(import.meta.url).resolve(specifier);
}

function getRobotoPath(style: "Regular" | "Medium"): string {
  return join(dirname(resolvePackageFile("pdfmake/package.json")), `fonts/Roboto/Roboto-${style}.ttf`);
}

/** A fallback font has one weight. */
function getFallbackFontPaths({ packageName, fileName }: FontPackageFile) {
  const bundledPath = fileURLToPath(new URL(`../../../resources/fonts/${fileName}`, import.meta.url));
  const path = existsSync(bundledPath) ? bundledPath : resolvePackageFile(`${packageName}/files/${fileName}`);
  return { normal: path, bold: path };
}

/** In fallback order. */
export const FONT_PATHS = {
  Roboto: { normal: getRobotoPath("Regular"), bold: getRobotoPath("Medium") },
  Arabic: getFallbackFontPaths(FALLBACK_FONTS.Arabic),
  Chinese: getFallbackFontPaths(FALLBACK_FONTS.Chinese),
};
type FontFamily = keyof typeof FONT_PATHS;
const FONT_FAMILIES = Object.keys(FONT_PATHS) as FontFamily[];

const fontsByPath = new Map<string, Font>();

export function loadFont(family: FontFamily, isBold = false): Font {
  const path = FONT_PATHS[family][isBold ? "bold" : "normal"];
  return fontsByPath.getOrInsertComputed(path, () => create(readFileSync(path)) as Font);
}

function getCodePoint(character: string): number {
  return character.codePointAt(0)!;
}

function findFontFamily(character: string): FontFamily | undefined {
  if (character < "\x7f") return "Roboto";
  return FONT_FAMILIES.find((family) => loadFont(family).hasGlyphForCodePoint(getCodePoint(character)));
}

const NO_BREAK_SPACE = "\u00a0";
/** A right-to-left phrase, including the numbers in it. */
const ARABIC_PHRASE_PATTERN =
  /\p{Script=Arabic}(?:[\p{scx=Arabic}\p{M}]|[ \d-]+(?=\p{Script=Arabic})| \d+\b(?![.,]?\d|%))*/gu;

/**
 * Reorders an Arabic phrase for pdfmake, which lays out text only from left to right. A run of Arabic words is shaped
 * and reversed as one word, so its spaces become no-break spaces.
 */
function toVisualOrder(phrase: string): string {
  const segments = phrase.split(/( ?[\p{Nd}-]+ ?)/u).filter(Boolean);
  return segments
    .map((segment) => {
      const numberMatch = /^( ?)([\p{Nd}-]+)( ?)$/u.exec(segment);
      if (!numberMatch) return segment.replaceAll(" ", NO_BREAK_SPACE);
      const [, leadingSpace, digits = "", trailingSpace] = numberMatch;
      // The shaper reverses everything in Arabic script, including Arabic-Indic digits, so those are reversed in advance.
      const visualDigits = /\d/.test(digits) ? digits : Array.from(digits).reverse().join("");
      return `${trailingSpace}${visualDigits}${leadingSpace}`;
    })
    .reverse()
    .join("");
}

interface FontRun {
  text: string;
  font: FontFamily;
}

/** Splits text into single-font runs in visual order. A character that no font has becomes its code point, such as "[U+D55C]". */
export function splitIntoFontRuns(text: string): FontRun[] {
  if (/^[\0-\x7e]*$/.test(text)) return [{ text, font: "Roboto" }];
  const runs: FontRun[] = [];
  for (const character of text.normalize().replaceAll(ARABIC_PHRASE_PATTERN, toVisualOrder)) {
    const lastRun = runs.at(-1);
    const family = findFontFamily(character);
    const font = character === NO_BREAK_SPACE && lastRun ? lastRun.font : (family ?? "Roboto");
    const displayText = family ? character : `[U+${getCodePoint(character).toString(16).toUpperCase()}]`;
    if (lastRun?.font === font) lastRun.text += displayText;
    else runs.push({ text: displayText, font });
  }
  return runs;
}

const advanceWidthCache = new Map<string, number>();

/** Returns the width in ems. It ignores kerning and joining, which only make text narrower. */
export function measureTextWidth(text: string, isBold = false): number {
  let width = 0;
  for (const run of splitIntoFontRuns(text)) {
    for (const character of run.text) {
      width += advanceWidthCache.getOrInsertComputed(`${run.font}${isBold}${character}`, () => {
        const font = loadFont(run.font, isBold);
        return font.glyphForCodePoint(getCodePoint(character)).advanceWidth / font.unitsPerEm;
      });
    }
  }
  return width;
}

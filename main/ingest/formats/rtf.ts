// build/assets.ts bundles this file with its parser library.
import { codePoint as findDingbat } from "dingbat-to-unicode";
import type { OfficeContentNode } from "officeparser";
import { RecordRejectedError } from "../import-issue.ts";

/** The Symbol font's letters and common signs: the characters that the library decodes, and the glyphs that the font shows. */
const DECODED_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ£³¹»´¸¬®¯«Þ·¢²¥Ö@\u00AD";
const SYMBOL_GLYPHS = "αβχδεφγηιϕκλµνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ≤≥≠≈×÷←→↓↔⇒•′″∞√≅↑";
const GLYPHS_BY_CHARACTER = new Map(
  DECODED_CHARACTERS.split("").map((character, index) => [character, SYMBOL_GLYPHS[index]]),
);

const WINGDINGS_FONT = /^(wingdings( [23])?|webdings)\b/i;

/** Word can write a symbol font's code in the private use area, from U+F000. */
function getFontCode(character: string): number {
  const codeUnit = character.charCodeAt(0);
  return codeUnit >> 8 === 0xf0 ? codeUnit & 0xff : codeUnit;
}

function toSymbolGlyph(character: string): string {
  const decoded = String.fromCharCode(getFontCode(character));
  return GLYPHS_BY_CHARACTER.get(decoded) ?? decoded;
}

function convertSymbolFonts(node: OfficeContentNode): void {
  const font = node.type === "text" ? (node.formatting?.font ?? "") : "";
  const dingbatFont = WINGDINGS_FONT.exec(font)?.[0];
  if (/^symbol\b/i.test(font)) node.text = node.text?.replaceAll(/./g, toSymbolGlyph);
  if (dingbatFont)
    node.text = node.text?.replaceAll(
      /\S/g,
      (character) => findDingbat(dingbatFont, getFontCode(character))?.string ?? character,
    );
  node.children?.forEach(convertSymbolFonts);
}

function hasUnclosedGroups(bytes: Buffer): boolean {
  const braces = bytes.toString("latin1").replaceAll(/\\[^]|[^\\{}]+/g, "");
  return braces.replaceAll("}", "").length > braces.length / 2;
}

export async function extractRtfText(bytes: Buffer): Promise<string> {
  // The library parses a truncated file without an error.
  if (hasUnclosedGroups(bytes))
    throw new RecordRejectedError("incomplete", "The RTF is cut short. Export it again, with no limit on its length.");
  const { parseOffice } = await import("officeparser");
  const document = await parseOffice(bytes, { fileType: "rtf", allowRemoteAssets: false });
  document.content.forEach(convertSymbolFonts);
  const { value: text } = await document.to("text");
  // WordPad ends a file with a NUL.
  return text.replaceAll("\0", "");
}

/** RTF is ASCII, but a table cell can hold it with other characters already decoded. Those are escaped again first. */
export function extractRtfCellText(cell: string): Promise<string> {
  const ascii = cell.trimStart().replaceAll(/[\u0080-\uffff]/g, (character) => `{\\uc0\\u${character.charCodeAt(0)} }`);
  return extractRtfText(Buffer.from(ascii));
}

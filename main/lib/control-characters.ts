/** Control codes, which a terminal interprets, and the characters that reorder text or break lines. */
const CONTROL_CHARACTER = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Makes text from an input file safe to display. Each control character becomes `\uXXXX`, so distinct names stay distinct. */
export function escapeControlCharacters(text: string): string {
  return text.replaceAll(
    CONTROL_CHARACTER,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Like `escapeControlCharacters`, but keeps line breaks and tabs. */
export function escapeMultilineText(text: string): string {
  return text
    .split(/(\r?\n|\t)/)
    .map((segment, index) => (index % 2 === 0 ? escapeControlCharacters(segment) : segment))
    .join("");
}

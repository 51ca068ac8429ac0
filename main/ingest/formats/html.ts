import type { FormatCallback, SelectorDefinition } from "html-to-text";

/** Replaces the library's table layout, which drops captions and misplaced rows, and interleaves the lines of adjacent cells. */
const formatTableCell: FormatCallback = ({ children }, walk, builder) => {
  // Word wraps even a single word in a paragraph.
  const [firstChild] = children;
  walk(children.length === 1 && firstChild?.name === "p" ? firstChild.children : children, builder);
  builder.addInline(" ");
};

function defineSelectors(tagNames: string[], rule: Omit<SelectorDefinition, "selector">): SelectorDefinition[] {
  return tagNames.map((selector) => ({ selector, ...rule }));
}

export async function convertHtmlToText(html: string, preserveNewlines = false): Promise<string> {
  const { convert } = await import("html-to-text");
  return convert(html, {
    wordwrap: false,
    preserveNewlines,
    limits: { maxInputLength: undefined },
    // A browser also shows content after the body element, such as an addendum.
    baseElements: { selectors: [] },
    formatters: { tableCell: formatTableCell },
    selectors: [
      ...defineSelectors(["h1", "h2", "h3", "h4", "h5", "h6"], { options: { uppercase: false } }),
      ...defineSelectors(["a"], { options: { ignoreHref: true } }),
      ...defineSelectors(["img", "title", "del"], { format: "skip" }),
      ...defineSelectors(["caption", "tr", "dt", "dd"], {
        format: "block",
        options: { leadingLineBreaks: 1, trailingLineBreaks: 1 },
      }),
      ...defineSelectors(["td", "th"], { format: "tableCell" }),
    ],
  });
}

const BLOCK_ELEMENTS = "html|body|p|div|h[1-6]|ul|ol|li|table|tr|td|th|pre|blockquote|section";
const INLINE_ELEMENTS = "span|font|b|i|u|strong|em|sub|sup|a";
const OTHER_ELEMENTS =
  "head|title|meta|link|style|script|br|hr|img|thead|tbody|tfoot|colgroup|col|caption|dl|dt|dd|del|ins|s|small|center|\\w+:\\w+";
/** An end tag, a line break or a leading paragraph. Text such as "<5" or "<name>" has none of these. */
const HTML_MARKUP = new RegExp(String.raw`</(${BLOCK_ELEMENTS}|${INLINE_ELEMENTS})>|<br ?/?>|^\s*<(p|html)[ >]`, "i");
const BLOCK_MARKUP = new RegExp(`<(${BLOCK_ELEMENTS}|br)[ />]`, "i");
/** A "<" that starts no HTML tag. */
const LITERAL_LESS_THAN = new RegExp(
  String.raw`<(?![!?]|/?(${BLOCK_ELEMENTS}|${INLINE_ELEMENTS}|${OTHER_ELEMENTS})(\s[^<>]*)?/?>)`,
  "gi",
);

const ESCAPED_MARKUP = new RegExp(`&lt;(/(${BLOCK_ELEMENTS}|${INLINE_ELEMENTS})|br ?/?)&gt;`, "i");
const CHARACTERS_BY_ENTITY: Record<string, string> = { "&lt;": "<", "&gt;": ">", "&quot;": '"', "&amp;": "&" };

/** Restores HTML whose tags were escaped, as an export through XML leaves them. Returns any other cell unchanged. */
export function unescapeHtml(cell: string): string {
  if (!cell.includes("&lt;") || cell.includes("<") || !ESCAPED_MARKUP.test(cell)) return cell;
  return cell.replaceAll(/&(lt|gt|quot|amp);/g, (entity) => CHARACTERS_BY_ENTITY[entity]!);
}

export function isHtml(cell: string): boolean {
  return cell.includes("<") && cell.includes(">") && HTML_MARKUP.test(cell);
}

/** Converts an HTML document or fragment. A fragment can be plain text with a few tags, whose "<" and line breaks are kept. */
export function extractHtmlCellText(cell: string): Promise<string> {
  if (/<(html|body)[\s>]/i.test(cell)) return convertHtmlToText(cell);
  const startsWithBlock = cell.trimStart().search(BLOCK_MARKUP) === 0;
  const fragment = cell.replaceAll(LITERAL_LESS_THAN, "&lt;").replaceAll(/(<br ?\/?>)\r?\n/gi, "$1");
  return convertHtmlToText(fragment, !startsWithBlock);
}

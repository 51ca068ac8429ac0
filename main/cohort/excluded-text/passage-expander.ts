import { expandWithinParagraph, type TextSpan } from "../leakage/text-spans.ts";
import { listAddenda } from "./addenda.ts";

/** Expands the sentences of one note to the passages that are excluded with them. */
export class PassageExpander {
  readonly text: string;
  #addenda: TextSpan[] | undefined;

  constructor(text: string) {
    this.text = text;
  }

  /** Returns the addendum that contains `sentence`, if there is one. */
  findAddendum(sentence: TextSpan): TextSpan | undefined {
    this.#addenda ??= listAddenda(this.text);
    const addendum = this.#addenda.findLast(({ start }) => start <= sentence.start);
    if (!addendum || addendum.end <= sentence.start) return undefined;
    // In a note without line breaks, nothing shows where an addendum at the top ends.
    const hasKnownEnd = addendum.start > 0 || this.text.includes("\n");
    return { start: addendum.start, end: hasKnownEnd ? Math.max(addendum.end, sentence.end) : sentence.end };
  }

  /** Returns the whole addendum that contains `sentence`, or else what `expandWithinParagraph` adds to it. */
  expand(sentence: TextSpan): TextSpan {
    return this.findAddendum(sentence) ?? expandWithinParagraph(this.text, sentence);
  }
}

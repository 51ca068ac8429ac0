import type { ComponentProps } from "react";

interface HighlightedTextProps extends Pick<ComponentProps<"mark">, "className" | "title"> {
  text: string;
  /** Must have exactly one capture group, around the whole match. */
  pattern: RegExp | undefined;
}

/** Renders `text` with each match of `pattern` in a <mark>. */
export function HighlightedText({ text, pattern, ...markProps }: HighlightedTextProps) {
  if (!pattern) return text;
  // `split` puts the captured matches at the odd indexes.
  return text.split(pattern).map((segment, index) =>
    index % 2 === 0 ? (
      segment
    ) : (
      <mark key={index} {...markProps}>
        {segment}
      </mark>
    ),
  );
}

import { Marked } from "marked";
import { type MouseEvent, useEffect, useRef, useState } from "react";
import { type SelectOption, Tabs } from "../components/controls.tsx";

const MARKDOWN_BY_PATH = import.meta.glob<string>("./*.md", {
  base: "../../docs",
  query: "?raw",
  import: "default",
  eager: true,
});
const IMAGE_URL_BY_PATH = import.meta.glob<string>("./pictures/*", {
  base: "../../docs",
  import: "default",
  eager: true,
});

/** The files of docs/ that are written for users, with their tab labels. */
const MANUAL_PAGES: SelectOption[] = [
  ["guide.md", "Guide"],
  ["formats.md", "Formats"],
  ["cohort.md", "Cohort"],
  ["summarizing.md", "Summarizing"],
  ["fine-tuning.md", "Fine-tuning"],
  ["method.md", "Method"],
  ["report.md", "Report"],
  ["review.md", "Review"],
  ["deployment.md", "Deployment"],
  ["weekly-routine.md", "Weekly routine"],
  ["follow-up-list.md", "Follow-up list"],
  ["security.md", "Security"],
  ["install.md", "Installation"],
  ["command-line.md", "Command line"],
];

interface ManualLocation {
  file: string;
  /** The heading to focus: "" for the page's first heading, and undefined to leave the focus where it is. */
  anchor?: string;
}

/** `file` is "" for a link within the same page. */
function parseHref(href: string): Required<ManualLocation> {
  const [file = "", anchor = ""] = href.split("#");
  return { file, anchor };
}

/** Returns the anchor that GitHub gives to `heading`. */
function toAnchorId(heading: string): string {
  return heading
    .toLowerCase()
    .replaceAll(/[^\w -]/g, "")
    .replaceAll(" ", "-");
}

const markdownParser = new Marked({
  renderer: {
    // The window cannot navigate, so a link to anything outside the manual is rendered as plain text.
    link({ href, tokens }) {
      const { file } = parseHref(href);
      const isInternal = file === "" || MANUAL_PAGES.some(([page]) => page === file);
      // `false` selects the default renderer.
      return isInternal ? false : this.parser.parseInline(tokens);
    },
    // Each heading moves down one level, because the screen's title is the only <h1>.
    heading({ depth, text, tokens }) {
      const tag = `h${depth + 1}`;
      return `<${tag} id="${toAnchorId(text)}" tabindex="-1">${this.parser.parseInline(tokens)}</${tag}>`;
    },
  },
  walkTokens(token) {
    if (token.type === "image") token.href = IMAGE_URL_BY_PATH[`./${token.href}`];
  },
});

function renderManualPage(file: string): string {
  const markdown = MARKDOWN_BY_PATH[`./${file}`];
  if (markdown === undefined) throw new Error(`MANUAL_PAGES lists ${file}, which is not in docs/.`);
  return markdownParser.parse(markdown, { async: false });
}

export function Manual() {
  const [location, setLocation] = useState<ManualLocation>({ file: "guide.md" });
  const articleRef = useRef<HTMLElement>(null);
  useEffect(() => {
    if (location.anchor === undefined) return;
    articleRef.current?.querySelector<HTMLElement>(location.anchor ? `[id="${location.anchor}"]` : "h2")?.focus();
  }, [location]);
  const handleLinkClick = (event: MouseEvent) => {
    const href = (event.target as Element).closest("a")?.getAttribute("href");
    if (!href) return;
    event.preventDefault();
    const { file, anchor } = parseHref(href);
    setLocation({ file: file || location.file, anchor });
  };
  return (
    <>
      <Tabs
        label="Manual page"
        options={MANUAL_PAGES}
        value={location.file}
        onChange={(file) => setLocation({ file })}
      />
      {/* The HTML is trusted: these pages are bundled at build time, and contain no user input. */}
      <article
        ref={articleRef}
        className="card manual"
        onClick={handleLinkClick}
        dangerouslySetInnerHTML={{ __html: renderManualPage(location.file) }}
      />
    </>
  );
}

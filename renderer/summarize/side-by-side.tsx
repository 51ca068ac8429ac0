import { type ReactNode, useEffect, useRef, useState } from "react";
import type { Api } from "../../main/api/router.ts";
import { QUALITY_FLAG_DESCRIPTIONS } from "../../main/summarize/quality-flags.ts";
import type { ReviewedSentence } from "../../main/summarize/review.ts";
import { AspectSection } from "../components/aspect-section.tsx";
import { HighlightedText } from "../components/highlighted-text.tsx";
import type { ApiOutput } from "../engine/engine.tsx";

type NoteWithSummaries = ApiOutput<Api["summaries"]["getReview"]>;
type DisplayedSummary = NoteWithSummaries["summaries"][number];

const BADGE_CLASS_BY_VALENCE: Record<string, string> = { positive: "success", negative: "danger", neutral: "neutral" };

/** Returns a pattern that matches any of `terms`, but not in the middle of a word or as the start of a longer number. */
function buildTermPattern(terms: string[]): RegExp | undefined {
  if (terms.length === 0) return undefined;
  return new RegExp(String.raw`(?<!\w)(${terms.map((term) => RegExp.escape(term)).join("|")})(?!\d)`);
}

interface SummarySentenceProps {
  sentence: ReviewedSentence;
  isSelected: boolean;
  onSelect: () => void;
}

function SummarySentence({ sentence, isSelected, onSelect }: SummarySentenceProps) {
  const { text, heading, valence, unsupportedTerms, supportingSpan } = sentence;
  const highlightProps = {
    pattern: buildTermPattern(unsupportedTerms),
    className: "unsupported-term",
    title: "Not in the note",
  };
  return (
    <button
      type="button"
      className={heading ? "summary-sentence has-heading" : "summary-sentence"}
      aria-pressed={isSelected}
      onClick={onSelect}
    >
      {heading && (
        <strong>
          <HighlightedText text={heading} {...highlightProps} />{" "}
          {valence && <span className={`badge ${BADGE_CLASS_BY_VALENCE[valence]}`}>{valence}</span>}
        </strong>
      )}
      <HighlightedText text={text} {...highlightProps} />
      {isSelected && !supportingSpan && <small>No supporting passage was found in the note.</small>}
    </button>
  );
}

function SummaryBadges({ summary: { qualityFlag, isChunked } }: { summary: DisplayedSummary }) {
  return (
    <>
      {qualityFlag && <span className="badge">{QUALITY_FLAG_DESCRIPTIONS[qualityFlag]}</span>}{" "}
      {isChunked && <span className="badge">summarized in chunks</span>}
    </>
  );
}

interface SideBySideViewProps {
  review: NoteWithSummaries;
  renderSummaryFooter: (summary: DisplayedSummary) => ReactNode;
}

/** Shows a note next to its summaries. Selecting a sentence highlights its supporting passage and scrolls to it. */
export function SideBySideView({ review: { text, summaries }, renderSummaryFooter }: SideBySideViewProps) {
  const [selectedSentence, setSelectedSentence] = useState<ReviewedSentence>();
  const highlightRef = useRef<HTMLElement>(null);
  const { start = 0, end = 0 } = selectedSentence?.supportingSpan ?? {};
  useEffect(() => {
    const highlight = highlightRef.current;
    const notePane = highlight?.parentElement;
    if (highlight && notePane) notePane.scrollTo({ top: highlight.offsetTop - notePane.clientHeight / 3 });
  }, [start]);
  return (
    <div className="side-by-side">
      <article className="scroll-pane note-text" aria-label="Note text" tabIndex={0}>
        {text.slice(0, start)}
        {end > 0 && <mark ref={highlightRef}>{text.slice(start, end)}</mark>}
        {text.slice(end)}
      </article>
      <article className="scroll-pane stack" aria-label="Summaries of the note" tabIndex={0}>
        {summaries.map((summary) => (
          <AspectSection key={summary.aspect} aspect={summary.aspect} badges={<SummaryBadges summary={summary} />}>
            <div>
              {summary.sentences.map((sentence, index) => (
                <SummarySentence
                  key={index}
                  sentence={sentence}
                  isSelected={sentence === selectedSentence}
                  onSelect={() => setSelectedSentence(sentence)}
                />
              ))}
            </div>
            {renderSummaryFooter(summary)}
          </AspectSection>
        ))}
      </article>
    </div>
  );
}

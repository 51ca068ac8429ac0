// Disables and removes the reasoning block that some models generate before their answer. Reasoning is never stored.

interface ReasoningMarkers {
  start: string;
  end: string;
  /** Text that always follows `start`. */
  header?: string;
}

const THINK_TAGS: ReasoningMarkers = { start: "<think>", end: "</think>" };

const REASONING_MARKERS: ReasoningMarkers[] = [
  THINK_TAGS,
  { start: "<thinking>", end: "</thinking>" },
  { start: "<thought>", end: "</thought>" },
  { start: "<reasoning>", end: "</reasoning>" },
  // MedGemma. The first entry matches a prompt or a response that has the header already.
  { start: "<unused94>thought", end: "<unused95>", header: "\n" },
  { start: "<unused94>", end: "<unused95>", header: "thought\n" },
  { start: "<ifm|think>", end: "</ifm|think>" },
  { start: "<ifm|think_fast>", end: "</ifm|think_fast>" },
  { start: "<ifm|think_faster>", end: "</ifm|think_faster>" },
  { start: "<|open|>think<|sep|>", end: "<|close|>think<|sep|>" },
  { start: "<|think|>", end: "<|end|><|begin|>assistant<|content|>" },
  { start: "<|begin_of_thought|>", end: "<|end_of_thought|>" },
  { start: "<mm:think>", end: "</mm:think>" },
  { start: "<seed:think>", end: "</seed:think>" },
  { start: "◁think▷", end: "◁/think▷" },
  { start: "[THINK]", end: "[/THINK]" },
  { start: "<|channel|>analysis<|message|>", end: "<|end|><|start|>assistant<|channel|>final<|message|>" },
  { start: "<|channel>thought", end: "<channel|>" },
  { start: "<|START_THINKING|>", end: "<|END_THINKING|>" },
  { start: "<|inner_prefix|>", end: "<|inner_suffix|>" },
  { start: "Here are my reasoning steps:", end: "[BEGIN FINAL RESPONSE]" },
];
const START_MARKERS = REASONING_MARKERS.map(({ start }) => start);
const END_MARKERS = REASONING_MARKERS.map(({ end }) => end);
const ANY_MARKER = new RegExp([...START_MARKERS, ...END_MARKERS].map((marker) => RegExp.escape(marker)).join("|"), "g");

/** What remains of Gemma's start marker when a server drops special tokens. The end marker is then lost too. */
const BARE_HEADER = /^\s*thought\n/;

/** The variables by which different chat templates disable reasoning. */
export const DISABLE_REASONING_VARIABLES = { enable_thinking: false, thinking: false, thinking_mode: "disabled" };

/** A prompt without patient data that is hard enough to make a model reason if it does so only when needed. */
export const REASONING_PROBE_PROMPT = "Which is larger, 9.11 or 9.9?";

/** If `text` ends with a start marker, appends what makes that an empty reasoning block. */
export function closeOpenReasoning(text: string): string {
  const trimmedText = text.trimEnd();
  const markers = REASONING_MARKERS.find(({ start }) => trimmedText.endsWith(start));
  if (!markers) return text;
  const { end, header } = markers;
  // Models that use these tags were trained with exactly these blank lines in an empty block.
  if (markers === THINK_TAGS) return `${trimmedText}\n\n${end}\n\n`;
  return header === undefined ? text + end : trimmedText + header + end;
}

/** Returns an empty reasoning block with the marker that `response` starts with, or "" if it starts with none. */
export function buildEmptyReasoningBlock(response: string): string {
  return closeOpenReasoning(START_MARKERS.find((marker) => response.trimStart().startsWith(marker)) ?? "");
}

export function hasReasoningMarker(response: string): boolean {
  return response.search(ANY_MARKER) >= 0;
}

/** Returns the text from the last end marker to the next start marker. The first start marker can be in the prompt. */
export function stripReasoning(response: string): string {
  const answerStart = Math.max(
    ...END_MARKERS.map((marker) => (response.includes(marker) ? response.lastIndexOf(marker) + marker.length : 0)),
  );
  if (answerStart === 0 && BARE_HEADER.test(response)) return "";
  const startOffsets = START_MARKERS.map((marker) => response.indexOf(marker, answerStart)).filter(
    (offset) => offset >= 0,
  );
  return response.slice(answerStart, Math.min(response.length, ...startOffsets));
}

/** Inserts a space into each marker in a note, because tokenizers match these markers even in plain text. */
export function escapeReasoningMarkers(noteText: string): string {
  return noteText.replaceAll(ANY_MARKER, (marker) => `${marker[0]} ${marker.slice(1)}`);
}

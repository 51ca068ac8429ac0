// Selects the words that an explanation may name. A model weights every word of its vocabulary, including the others.

/** English function words, small numerals, and the fragments that tokenizing leaves of contractions. */
const FUNCTION_WORDS = new Set(
  `an the this that these those each every either neither some any all both few many much more most less least other
  another such same own no none not nor never he him his himself she her hers herself it its itself they them their theirs
  themselves we us our ours you your yours me my mine myself who whom whose which what when where why how there here mr mrs
  ms mx about above across after against along among around as at before behind below beside between beyond by despite down
  during except for from in into near of off on onto out over per since than through throughout till to toward towards
  under until up upon via with within without and or but so yet if because although though while whereas whether unless
  however therefore thus then also too very just only still even again once now am is are was were be been being has have
  had having do does did doing can cannot could may might must shall should will would ll re ve aren couldn didn doesn don
  hadn hasn haven isn shouldn wasn weren won wouldn
  ago zero one two three four five six seven eight nine ten eleven twelve`.split(/\s+/),
);

/** Matches a word without a letter, and a number with a suffix, such as "3rd" or "20mg". */
const NUMBER_PATTERN = /^\P{L}*$|^\p{N}+\p{L}{1,3}$/u;

/** `word` must be in lower case. */
export function isContentWord(word: string): boolean {
  return !FUNCTION_WORDS.has(word) && !NUMBER_PATTERN.test(word);
}

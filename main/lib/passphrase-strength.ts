// A minimum length and a blocklist, with no composition rules, as NIST SP 800-63B advises. The window imports this too.
export const MIN_PASSPHRASE_LENGTH = 8;
/** Of the characters that remain without the common words. */
const MIN_DISTINCT_CHARACTER_COUNT = 5;

const COMMON_WORDS = /p[a@]ssw[o0]rd|passphrase|triptych|hospital|welcome|letmein|changeme|iloveyou|synthetic/g;
const CHARACTER_SEQUENCES = ["01234567890", "abcdefghijklmnopqrstuvwxyz", "qwertyuiopasdfghjklzxcvbnm"];

/** Returns a message that says why `passphrase` is easy to guess, or undefined if it is not. */
export function findPassphraseWeakness(passphrase: string): string | undefined {
  const normalized = passphrase.normalize("NFKC").trim().toLowerCase();
  if (normalized.length < MIN_PASSPHRASE_LENGTH)
    return `The passphrase has fewer than ${MIN_PASSPHRASE_LENGTH} characters. Use several unrelated words.`;
  const remainder = normalized.replaceAll(COMMON_WORDS, "");
  const reversed = Array.from(remainder).reverse().join("");
  const isSequence = CHARACTER_SEQUENCES.some(
    (sequence) => sequence.includes(remainder) || sequence.includes(reversed),
  );
  if (isSequence || new Set(remainder).size < MIN_DISTINCT_CHARACTER_COUNT)
    return "The passphrase is a common word, a sequence or a repetition, which is easy to guess. Use several unrelated words.";
  return undefined;
}

// Near-duplicate detection: one-permutation MinHash over word trigrams, with locality-sensitive hashing (LSH) in bands.

const BIN_COUNT = 64;
const BINS_PER_BAND = 4;
const EMPTY_BIN = 0xffff;
const NO_HASH = 0xffffffff;
/** The estimated Jaccard similarity from which two notes are near-duplicates. */
const MIN_SIMILARITY = 0.8;
/** Templated notes fill a bucket by the thousand, and comparing with a few of them is as informative as with all. */
const MAX_BUCKET_SIZE = 30;

/** `BIN_COUNT` values. Studies store signatures, so their computation must not change. */
export type MinHashSignature = Uint16Array;

/** Ignores letter case and punctuation. */
export function computeMinHashSignature(text: string): MinHashSignature {
  const minHashes = new Uint32Array(BIN_COUNT).fill(NO_HASH);
  let wordHash = 0;
  let previousWordHash = 0;
  let secondPreviousWordHash = 0;
  for (let offset = 0; offset <= text.length; offset++) {
    const charCode = offset < text.length ? text.charCodeAt(offset) : 0;
    const isWordCharacter = charCode > 64 || (charCode > 47 && charCode < 58);
    // Setting bit 5 converts an ASCII letter to lower case.
    if (isWordCharacter) wordHash = Math.imul(wordHash + 1, 31) + (charCode | 32);
    else if (wordHash !== 0) {
      const trigram =
        wordHash ^ Math.imul(previousWordHash, 0x9e3779b1) ^ Math.imul(secondPreviousWordHash, 0x7feb352d);
      let hash = Math.imul(trigram, 0x85ebca6b);
      hash = Math.imul(hash ^ (hash >>> 15), 0xc2b2ae35);
      hash = (hash ^ (hash >>> 16)) >>> 0;
      if (hash < minHashes[hash % BIN_COUNT]!) minHashes[hash % BIN_COUNT] = hash;
      secondPreviousWordHash = previousWordHash;
      previousWordHash = wordHash;
      wordHash = 0;
    }
  }
  // The low 6 bits are the bin's index.
  return Uint16Array.from(minHashes, (hash) => (hash === NO_HASH ? EMPTY_BIN : (hash >>> 6) % EMPTY_BIN));
}

function isNearDuplicate(a: MinHashSignature, b: MinHashSignature): boolean {
  let equalBinCount = 0;
  let usedBinCount = 0;
  for (let bin = 0; bin < BIN_COUNT; bin++) {
    if (a[bin] === EMPTY_BIN && b[bin] === EMPTY_BIN) continue;
    usedBinCount++;
    if (a[bin] === b[bin]) equalBinCount++;
  }
  return equalBinCount >= MIN_SIMILARITY * usedBinCount;
}

/** The result has 30 bits, so V8 keeps it as a small integer. */
function hashBand(signature: MinHashSignature, firstBin: number): number {
  let hash = 0;
  for (let bin = firstBin; bin < firstBin + BINS_PER_BAND; bin++) hash = Math.imul(hash, 65_599) + signature[bin]!;
  return hash & 0x3fffffff;
}

/** Returns the `queries` that have a near-duplicate among `references`, in their original order. */
export function findNearDuplicates<Item extends { signature: MinHashSignature }>(
  queries: Item[],
  references: Item[],
): Item[] {
  const matches = new Set<Item>();
  for (let firstBin = 0; firstBin < BIN_COUNT; firstBin += BINS_PER_BAND) {
    // Only the buckets that a query falls in are filled. Null is such a bucket while it is empty.
    const buckets = new Map<number, MinHashSignature[] | null>();
    for (const { signature } of queries) buckets.set(hashBand(signature, firstBin), null);
    for (const { signature } of references) {
      const bandHash = hashBand(signature, firstBin);
      const bucket = buckets.get(bandHash);
      if (bucket === null) buckets.set(bandHash, [signature]);
      else if (bucket && bucket.length < MAX_BUCKET_SIZE) bucket.push(signature);
    }
    for (const query of queries) {
      if (matches.has(query)) continue;
      const bucket = buckets.get(hashBand(query.signature, firstBin));
      if (bucket?.some((reference) => isNearDuplicate(reference, query.signature))) matches.add(query);
    }
  }
  return queries.filter((query) => matches.has(query));
}

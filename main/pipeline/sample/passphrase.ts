/** This passphrase is public, so the sample study accepts only synthetic patients. */
export const SAMPLE_PASSPHRASE = "synthetic";

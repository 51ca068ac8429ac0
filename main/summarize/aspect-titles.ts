/** The bundled aspects, in the order of the paper's tables. */
export const ASPECT_TITLES = new Map([
  ["plain", "Plain"],
  ["riskfactor", "Risk factors"],
  ["timeline", "Timeline"],
  ["medications", "Medications"],
  ["trauma", "Trauma history"],
  ["comorbidities", "Comorbidities"],
]);

export function getAspectTitle(name: string): string {
  return ASPECT_TITLES.get(name) ?? name.replaceAll("_", " ").replace(/^./, (initial) => initial.toUpperCase());
}

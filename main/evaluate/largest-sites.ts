// Limits that bound a report's run time and length for any number of sites.

/** The number of sites that get a learning curve and their own pages. */
export const MAX_DETAILED_SITES = 12;
/** The number of sites that the cross-site validation leaves out in turn. Each takes a fit. */
export const MAX_CROSS_TESTED_SITES = 8;

/** Returns the `maxCount` largest of `sites`, in their original order. */
export function selectLargestSites<Site>(sites: Site[], maxCount: number, getSize: (site: Site) => number): Site[] {
  const largestSites = new Set(sites.toSorted((a, b) => getSize(b) - getSize(a)).slice(0, maxCount));
  return sites.filter((site) => largestSites.has(site));
}

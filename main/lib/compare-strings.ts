/** Orders strings by UTF-16 code unit, so that the order is the same in every locale. */
export function compareStrings(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

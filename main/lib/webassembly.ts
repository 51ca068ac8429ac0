// TypeScript declares WebAssembly only together with the DOM's globals, so this file declares the part that Node code uses.

export interface WasmMemory {
  readonly buffer: ArrayBufferLike;
  /** Adds `pageCount` pages, and returns the previous page count. */
  grow(pageCount: number): number;
}

interface WebAssemblyApi {
  /** `initial` and `maximum` are page counts. */
  Memory: new (descriptor: { initial: number; maximum?: number; shared?: boolean }) => WasmMemory;
  Module: new (bytes: Uint8Array) => object;
  Instance: new (module: object, imports: object) => { exports: Record<string, unknown> };
}

export const webAssembly = (globalThis as unknown as { WebAssembly: WebAssemblyApi }).WebAssembly;

export const PAGE_BYTES = 2 ** 16;
/** The 4 GiB address space of 32-bit WebAssembly. */
export const MAX_PAGE_COUNT = 2 ** 16;

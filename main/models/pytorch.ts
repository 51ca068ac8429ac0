// Reads pytorch_model.bin. The pickle is parsed as data, and may refer only to the globals in `createUnpickler`.
import { readFile } from "node:fs/promises";
import { buffer as readBuffer } from "node:stream/consumers";
import { BufferReader, Parser } from "pickleparser";
import yauzl from "yauzl";
import { getErrorCode, UserError } from "../lib/errors.ts";
import { FLOAT_DECODERS, type WeightTensor } from "./safetensors.ts";

interface TorchStorageType {
  elementBytes: number;
  /** Absent for integer and boolean storages, whose tensors are skipped. */
  decode?: (bytes: ArrayBuffer) => Float32Array;
}

const STORAGE_TYPES: Record<string, TorchStorageType> = {
  FloatStorage: { elementBytes: 4, decode: FLOAT_DECODERS.F32 },
  HalfStorage: { elementBytes: 2, decode: FLOAT_DECODERS.F16 },
  BFloat16Storage: { elementBytes: 2, decode: FLOAT_DECODERS.BF16 },
  LongStorage: { elementBytes: 8 },
  IntStorage: { elementBytes: 4 },
  BoolStorage: { elementBytes: 1 },
  ByteStorage: { elementBytes: 1 },
};

/** The size of the pickled magic number that starts a legacy file, and of the element count before each storage. */
const MAGIC_NUMBER_BYTES = 15;
const ELEMENT_COUNT_BYTES = 8;

/** A tensor as the pickle describes it: a strided view of a storage. `offset` and `strides` are in elements. */
interface TorchTensorView {
  storageKey: string;
  offset: number;
  shape: number[];
  strides: number[];
}

interface TorchArchive {
  views: Map<string, TorchTensorView>;
  /** Each storage's bytes, by key. */
  storages: Map<string, Buffer>;
}

/** The returned parser records the type of each storage that the pickle refers to in `storageTypes`, by key. */
function createUnpickler(path: string, storageTypes: Map<string, TorchStorageType>): Parser {
  const allowedGlobals = new Map<string, (...args: never[]) => unknown>([
    ["collections.OrderedDict", () => Object.assign(new Map(), { __setstate__() {} })],
    [
      "torch._utils._rebuild_tensor_v2",
      (storageKey: string, offset: number, shape: number[], strides: number[]): TorchTensorView => ({
        storageKey,
        offset,
        shape,
        strides,
      }),
    ],
    ["torch._utils._rebuild_parameter", (view: TorchTensorView) => view],
    ...Object.entries(STORAGE_TYPES).map(([name, storageType]) => [`torch.${name}`, () => storageType] as const),
  ]);
  return new Parser({
    unpicklingTypeOfDictionary: "Map",
    nameResolver: {
      resolve(module, name) {
        const callable = allowedGlobals.get(`${module}.${name}`);
        if (callable) return callable as () => unknown;
        throw new UserError(
          "invalid_input",
          `${path} asks to run code (${module}.${name}), which weights never need. Use a safetensors copy of the model.`,
        );
      },
    },
    persistentResolver: {
      resolve(persistentId) {
        const [, getStorageType, storageKey] = persistentId as unknown as [string, () => TorchStorageType, string];
        storageTypes.set(storageKey, getStorageType());
        return storageKey;
      },
    },
  });
}

/** Reads the zip format of PyTorch 1.6 and later. */
async function readZipArchive(bytes: Buffer, unpickler: Parser): Promise<TorchArchive> {
  const zip = await yauzl.fromBufferPromise(bytes, { lazyEntries: true });
  const storages = new Map<string, Buffer>();
  for await (const entry of zip.eachEntry())
    storages.set(entry.fileName.split("/").at(-1)!, await readBuffer(await zip.openReadStreamPromise(entry)));
  return { views: unpickler.parse(storages.get("data.pkl")!), storages };
}

/** Reads the older format: pickles of a magic number, a version, system info, the tensors and the storage keys; then the storages. */
function readLegacyArchive(
  bytes: Buffer,
  unpickler: Parser,
  storageTypes: Map<string, TorchStorageType>,
): TorchArchive {
  const reader = new BufferReader(bytes);
  reader.skip(MAGIC_NUMBER_BYTES);
  const [, , views, storageKeys] = Array.from({ length: 4 }, () => unpickler.read(reader)) as [
    version: unknown,
    systemInfo: unknown,
    views: Map<string, TorchTensorView>,
    storageKeys: string[],
  ];
  const storages = new Map<string, Buffer>();
  let byteOffset = reader.position;
  for (const storageKey of storageKeys) {
    const elementCount = Number(bytes.readBigInt64LE(byteOffset));
    const dataOffset = byteOffset + ELEMENT_COUNT_BYTES;
    byteOffset = dataOffset + elementCount * storageTypes.get(storageKey)!.elementBytes;
    storages.set(storageKey, bytes.subarray(dataOffset, byteOffset));
  }
  return { views, storages };
}

/** Copies a view of at most two dimensions into row-major order. */
function copyToContiguous({ offset, shape, strides }: TorchTensorView, storage: Float32Array): Float32Array {
  const [rowCount = 1, columnCount = 1] = shape;
  const [rowStride = 0, columnStride = 1] = strides;
  const lastIndex = offset + (rowCount - 1) * rowStride + (columnCount - 1) * columnStride;
  if (lastIndex >= storage.length)
    throw new RangeError(`A tensor ends at index ${lastIndex} of a storage of length ${storage.length}.`);
  const values = new Float32Array(rowCount * columnCount);
  for (let row = 0; row < rowCount; row++) {
    for (let column = 0; column < columnCount; column++)
      values[row * columnCount + column] = storage[offset + row * rowStride + column * columnStride]!;
  }
  return values;
}

/** Returns the file's floating-point tensors of at most two dimensions, as float32. */
export async function readPytorch(path: string): Promise<Map<string, WeightTensor>> {
  try {
    const bytes = await readFile(path);
    const storageTypes = new Map<string, TorchStorageType>();
    const unpickler = createUnpickler(path, storageTypes);
    const isZip = bytes.toString("latin1", 0, 2) === "PK";
    const { views, storages } = isZip
      ? await readZipArchive(bytes, unpickler)
      : readLegacyArchive(bytes, unpickler, storageTypes);
    const tensors = new Map<string, WeightTensor>();
    for (const [name, view] of views) {
      const { storageKey, shape } = view;
      const storage = storageTypes.get(storageKey)?.decode?.(new Uint8Array(storages.get(storageKey)!).buffer);
      if (storage && shape.length <= 2) tensors.set(name, { shape, values: copyToContiguous(view, storage) });
    }
    return tensors;
  } catch (error) {
    if (error instanceof UserError || getErrorCode(error) === "EACCES") throw error;
    throw new UserError("invalid_input", `${path} is damaged, or is not a PyTorch checkpoint. Copy the model again.`);
  }
}

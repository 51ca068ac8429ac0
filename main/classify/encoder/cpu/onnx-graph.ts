import protobuf from "protobufjs";

/** The subset of onnx.proto that Triptych writes, with ONNX's field numbers. */
const MODEL_PROTO = protobuf
  .parse(`
    syntax = "proto2";
    message Model { optional int64 irVersion = 1; optional Graph graph = 7; repeated OperatorSet opsetImport = 8; }
    message OperatorSet { optional string domain = 1; optional int64 version = 2; }
    message Graph {
      repeated Node node = 1; optional string name = 2; repeated Tensor initializer = 5;
      repeated ValueInfo input = 11; repeated ValueInfo output = 12;
    }
    message Node {
      repeated string input = 1; repeated string output = 2; optional string opType = 4;
      repeated Attribute attribute = 5; optional string domain = 7;
    }
    message Attribute {
      optional string name = 1; optional float f = 2; optional int64 i = 3; repeated int64 ints = 8; optional int32 type = 20;
    }
    message Tensor {
      repeated int64 dims = 1; optional int32 dataType = 2; repeated float floatData = 4; repeated int64 int64Data = 7;
      optional string name = 8;
    }
    message ValueInfo { optional string name = 1; optional Type type = 2; }
    message Type { optional TensorType tensorType = 1; }
    message TensorType { optional int32 elemType = 1; }
  `)
  .root.lookupType("Model");

const DATA_TYPES = { float32: 1, int64: 7 };
const ATTRIBUTE_TYPES = { float: 1, int: 2, ints: 7 };
const FLOAT_ATTRIBUTES = new Set(["alpha"]);
/** ONNX Runtime's contrib operators. */
const CONTRIB_DOMAIN = "com.microsoft";
const CONTRIB_OPERATORS = new Set(["FusedMatMul", "RotaryEmbedding"]);

/** The name of a tensor in the graph. */
export type OnnxValue = string;
/** A number becomes a float32 scalar constant, and an array an int64 vector constant. */
type NodeInput = OnnxValue | number | number[];
type NodeAttributes = Record<string, number | number[]>;
export type OnnxDataType = keyof typeof DATA_TYPES;

function encodeAttribute([name, value]: [string, number | number[]]): object {
  if (Array.isArray(value)) return { name, ints: value, type: ATTRIBUTE_TYPES.ints };
  if (FLOAT_ATTRIBUTES.has(name)) return { name, f: value, type: ATTRIBUTE_TYPES.float };
  return { name, i: value, type: ATTRIBUTE_TYPES.int };
}

function encodeValueInfo(name: OnnxValue, dataType: OnnxDataType): object {
  return { name, type: { tensorType: { elemType: DATA_TYPES[dataType] } } };
}

/** Builds an ONNX model whose shapes are all dynamic. */
export class OnnxGraph {
  readonly #nodes: object[] = [];
  readonly #inputs = new Map<OnnxValue, object>();
  readonly #initializers = new Map<OnnxValue, object>();

  /** Declares a graph input. Declaring a name again has no effect. */
  addInput(name: string, dataType: OnnxDataType = "float32"): OnnxValue {
    this.#inputs.set(name, encodeValueInfo(name, dataType));
    return name;
  }

  addMultiOutputNode(
    opType: string,
    inputs: NodeInput[],
    attributes: NodeAttributes,
    outputCount: number,
  ): OnnxValue[] {
    const outputs = Array.from({ length: outputCount }, (_, index) => `${opType}_${this.#nodes.length}_${index}`);
    this.#nodes.push({
      opType,
      domain: CONTRIB_OPERATORS.has(opType) ? CONTRIB_DOMAIN : "",
      input: inputs.map((input) => (typeof input === "string" ? input : this.#addConstant(input))),
      attribute: Object.entries(attributes).map(encodeAttribute),
      output: outputs,
    });
    return outputs;
  }

  /** Adds a node with one output, and returns that output. */
  apply(opType: string, inputs: NodeInput[], attributes: NodeAttributes = {}): OnnxValue {
    return this.addMultiOutputNode(opType, inputs, attributes, 1)[0]!;
  }

  add(a: OnnxValue, b: OnnxValue | number): OnnxValue {
    return this.apply("Add", [a, b]);
  }

  sub(a: OnnxValue | number, b: OnnxValue): OnnxValue {
    return this.apply("Sub", [a, b]);
  }

  mul(a: OnnxValue, b: OnnxValue | number): OnnxValue {
    return this.apply("Mul", [a, b]);
  }

  serialize(outputs: OnnxValue[]): Uint8Array {
    const graph = {
      name: "encoder",
      // ONNX Runtime's topological sort starts from the last node. Given the nodes in reverse, it runs them in the order
      // of their creation, so a layer's gradients are finished while its tensors are cached, and its memory is freed early.
      node: this.#nodes.toReversed(),
      input: [...this.#inputs.values()],
      initializer: [...this.#initializers.values()],
      output: outputs.map((name) => encodeValueInfo(name, "float32")),
    };
    const opsetImport = [
      { domain: "", version: 20 },
      { domain: CONTRIB_DOMAIN, version: 1 },
    ];
    return MODEL_PROTO.encode({ irVersion: 9, opsetImport, graph }).finish();
  }

  #addConstant(value: number | number[]): OnnxValue {
    const name = JSON.stringify(value);
    const tensor = Array.isArray(value)
      ? { dims: [value.length], dataType: DATA_TYPES.int64, int64Data: value }
      : { dataType: DATA_TYPES.float32, floatData: [value] };
    this.#initializers.set(name, { name, ...tensor });
    return name;
  }
}

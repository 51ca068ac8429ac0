import { OnnxGraph, type OnnxDataType, type OnnxValue } from "./onnx-graph.ts";
import { GradientTape } from "./tape.ts";

/** What a graph is compiled for. */
export interface GraphLayout {
  /** The graph takes exactly this many sequences. */
  batchSize: number;
  /** Attention processes each sequence's queries in this many chunks. */
  queryChunkCount: number;
  isTraining: boolean;
}

/** A graph input that receives a dropout mask. */
export interface DropoutMaskInput {
  name: OnnxValue;
  rate: number;
  getShape(sequenceLengths: number[]): number[];
}

export interface InputTensor {
  values: Float32Array | BigInt64Array;
  shape: number[];
}

type ComputeInput = (sequenceLengths: number[]) => InputTensor;

export function createIndexVector(indices: number[]): InputTensor {
  return { values: BigInt64Array.from(indices, BigInt), shape: [indices.length] };
}

/** An ONNX graph under construction, with its gradient tape and the inputs that each run must compute. */
export class GraphBuilder {
  readonly graph = new OnnxGraph();
  readonly tape = new GradientTape<OnnxValue>();
  readonly dropoutMasks: DropoutMaskInput[] = [];
  /** The inputs that depend only on the sequence lengths, by name. */
  readonly derivedInputs = new Map<OnnxValue, ComputeInput>();
  readonly layout: GraphLayout;

  constructor(layout: GraphLayout) {
    this.layout = layout;
  }

  /** Inputs with the same `name` are one input. */
  addDerivedInput(name: string, dataType: OnnxDataType, compute: ComputeInput): OnnxValue {
    this.derivedInputs.set(name, compute);
    return this.graph.addInput(name, dataType);
  }

  /** Adds a mask input, and returns a function that multiplies by it. That is the identity where dropout is off. */
  createDropout(rate: number, getShape: DropoutMaskInput["getShape"]): (x: OnnxValue) => OnnxValue {
    if (!this.layout.isTraining || rate === 0) return (x) => x;
    const name = this.graph.addInput(`dropout mask ${this.dropoutMasks.length}`);
    this.dropoutMasks.push({ name, rate, getShape });
    return (x) => this.graph.mul(x, name);
  }
}

interface TapeEntry<Tensor> {
  output: Tensor;
  inputs: Tensor[];
  /** Maps the output's gradient to one gradient per input. */
  backward: (outputGradient: Tensor) => Tensor[];
}

/** Reverse-mode automatic differentiation over any tensor type. */
export class GradientTape<Tensor> {
  readonly #entries: TapeEntry<Tensor>[] = [];

  /** Records that `output` was computed from `inputs`, and returns `output`. */
  record(output: Tensor, inputs: Tensor[], backward: TapeEntry<Tensor>["backward"]): Tensor {
    this.#entries.push({ output, inputs, backward });
    return output;
  }

  /** Returns the gradient of every recorded tensor. `add` sums the gradients of a tensor with several uses. */
  backpropagate(output: Tensor, outputGradient: Tensor, add: (a: Tensor, b: Tensor) => Tensor): Map<Tensor, Tensor> {
    const gradients = new Map([[output, outputGradient]]);
    for (const entry of this.#entries.toReversed()) {
      for (const [index, gradient] of entry.backward(gradients.get(entry.output)!).entries()) {
        const input = entry.inputs[index]!;
        const accumulated = gradients.get(input);
        gradients.set(input, accumulated === undefined ? gradient : add(accumulated, gradient));
      }
    }
    return gradients;
  }
}

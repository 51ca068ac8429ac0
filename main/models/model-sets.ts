export interface ModelDownload {
  /** The name of the resulting file or directory. */
  name: string;
  /** The Hugging Face repository id. */
  repository: string;
  files: string[];
  /** "gguf" is a single file, "directory" is a Hugging Face model as it is, and "smollm" is one that is converted to GGUF. */
  format: "gguf" | "directory" | "smollm";
}

export const DEFAULT_ENCODER_NAME = "BiomedBERT";

const CLINICAL_MODERNBERT = {
  name: "BioClinical-ModernBERT-base",
  repository: "thomas-sounack/BioClinical-ModernBERT-base",
  files: ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"],
  format: "directory",
} as const satisfies ModelDownload;

export const MODEL_SETS = {
  /** The paper's models, and an encoder that reads a whole note. */
  standard: [
    {
      name: "mistral-7b-instruct-v0.2.Q4_K_M.gguf",
      repository: "TheBloke/Mistral-7B-Instruct-v0.2-GGUF",
      files: ["mistral-7b-instruct-v0.2.Q4_K_M.gguf"],
      format: "gguf",
    },
    {
      name: DEFAULT_ENCODER_NAME,
      repository: "microsoft/BiomedNLP-BiomedBERT-base-uncased-abstract-fulltext",
      files: ["config.json", "tokenizer_config.json", "vocab.txt", "pytorch_model.bin"],
      format: "directory",
    },
    {
      name: "Clinical-Longformer",
      repository: "yikuan8/Clinical-Longformer",
      files: ["config.json", "tokenizer_config.json", "vocab.json", "merges.txt", "pytorch_model.bin"],
      format: "directory",
    },
    CLINICAL_MODERNBERT,
  ],
  modernbert: [CLINICAL_MODERNBERT],
  /** For machines without a GPU, and for tests. Too weak for a study's findings. */
  small: [
    {
      name: "SmolLM2-135M-Instruct.Q8_0.gguf",
      repository: "HuggingFaceTB/SmolLM2-135M-Instruct",
      files: ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"],
      format: "smollm",
    },
    {
      name: "all-MiniLM-L6-v2",
      repository: "sentence-transformers/all-MiniLM-L6-v2",
      files: ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"],
      format: "directory",
    },
  ],
} as const satisfies Record<string, ModelDownload[]>;

export type ModelSetName = keyof typeof MODEL_SETS;

import { defineConfig, type OxlintOverride } from "oxlint";

/** The directories of main/, from the lowest layer up. None may import from a higher row. */
const LAYERS = [
  ["lib"],
  ["statistics"],
  ["storage"],
  ["models"],
  ["ingest"],
  ["cohort"],
  ["summarize"],
  ["classify"],
  ["evaluate"],
  ["deployment"],
  ["report"],
  ["pipeline", "maintenance"],
  ["jobs"],
  ["api"],
  ["cli"],
];

/** Matches a relative import that leaves the importer's own top-level directory for `directory`. */
function buildLayerPattern(directory: string) {
  return {
    regex: String.raw`^(\.\./)+${directory}/`,
    message: `${directory} is a higher layer: see docs/architecture.md.`,
  };
}

function forbidImports(files: string[], higherLayers: string[][]): OxlintOverride {
  const patterns = [
    { group: ["electron", "**/electron/**", "**/renderer/**"], message: "The engine is plain Node." },
    ...higherLayers.flat().map(buildLayerPattern),
  ];
  return { files, rules: { "no-console": "error", "no-restricted-imports": ["error", { patterns }] } };
}

export default defineConfig({
  plugins: ["typescript", "unicorn", "oxc", "import", "vitest", "react"],
  categories: {
    correctness: "error",
  },
  rules: {
    eqeqeq: "error",
    "no-nested-ternary": "error",
    "import/no-cycle": "error",
    "typescript/no-explicit-any": "error",
    "typescript/no-floating-promises": "error",
    "typescript/no-misused-promises": "error",
    "typescript/no-unsafe-assignment": "error",
    "typescript/no-unsafe-member-access": "error",
    "typescript/no-unsafe-return": "error",
    "typescript/switch-exhaustiveness-check": "error",
    "vitest/require-mock-type-parameters": "off",
    "vitest/no-conditional-expect": "off",
    "vitest/no-standalone-expect": "off",
    "react/rules-of-hooks": "error",
    "vitest/expect-expect": [
      "error",
      {
        assertFunctionNames: ["expect", "expect.poll", "*.waitForText", "*.checkAccessibility"],
      },
    ],
  },
  overrides: [
    ...LAYERS.map((directories, index) =>
      forbidImports(
        directories.map((directory) => `main/${directory}/**`),
        LAYERS.slice(index + 1),
      ),
    ),
    {
      files: ["main/**"],
      excludeFiles: ["main/**/*-repository.ts", "main/storage/database.ts", "main/storage/migrations/**"],
      rules: {
        "no-restricted-properties": [
          "error",
          { property: "prepare", message: "SQL belongs in a *-repository.ts file." },
        ],
      },
    },
  ],
});

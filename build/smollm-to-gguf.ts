// `npm run convert`: converts a SmolLM directory to GGUF. `triptych models fetch small` does this for its own model.
import { formatError, UserError } from "../main/lib/errors.ts";
import { convertSmolLm } from "../main/models/convert/smollm.ts";

const [modelDirectory, outputPath] = process.argv.slice(2);
try {
  if (!modelDirectory || !outputPath)
    throw new UserError("invalid_argument", "Usage: npm run convert -- FOLDER FILE.gguf");
  await convertSmolLm(modelDirectory, outputPath);
} catch (error) {
  console.error(formatError(error));
  process.exitCode = 1;
}

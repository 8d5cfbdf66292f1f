// For all JavaScript and TypeScript of the repository. `make lint-node` runs it from the root.
import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

export default defineConfig(
  globalIgnores(["clients/node/dist", "clients/node/src/generated", "clients/node/src/migration-files.ts", "**/target"]),
  js.configs.recommended,
  { files: ["clients/**", "examples/**"], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["api/**", "tests/browser/**"], languageOptions: { globals: globals.browser } },
  {
    files: ["clients/node/src/**/*.ts"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: { "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }] },
  },
  { files: ["**/*.mts", "**/*.cts"], extends: [typescript.configs.recommended] },
);

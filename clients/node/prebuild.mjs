// Clears the last build, and writes the SQL of the consumer's tables into the source, from its one definition.
import { readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";

const folder = new URL("../../migrations/consumer/postgres/", import.meta.url);
const names = readdirSync(folder).filter((name) => name.endsWith(".sql")).sort();
const files = names.map((name) => readFileSync(new URL(name, folder), "utf8"));

rmSync(new URL("dist", import.meta.url), { recursive: true, force: true });
writeFileSync(
  new URL("src/migration-files.ts", import.meta.url),
  `// Written by prebuild.mjs.\nexport const migrationFiles: readonly string[] = ${JSON.stringify(files, null, 2)};\n`,
);

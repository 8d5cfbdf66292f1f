import { checkText } from "./check.js";

/** The schema that holds Outfeed's tables. */
export class Schema {
  constructor(readonly name = "outfeed") {
    if (!/^[a-z][a-z0-9_]{0,31}$/.test(checkText("schema", name))) {
      const rule = "use up to 32 lower-case letters, digits and underscores, starting with a letter";
      throw new TypeError(`schema ${JSON.stringify(name)}: ${rule}`);
    }
  }

  /** Adapts SQL that is written for the default schema. */
  adapt(sql: string): string {
    return sql.replaceAll("outfeed.", `"${this.name}".`);
  }
}

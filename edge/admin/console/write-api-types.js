// Turns the API's schemas into types, so that tsc checks the console against
// the same description that the server is tested against.

import { readFileSync, writeFileSync } from "node:fs";

function typeOf(schema) {
  if (schema.$ref) return schema.$ref.split("/").at(-1);
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (schema.items) return `Array<${typeOf(schema.items)}>`;
  if (schema.properties) return objectOf(schema);
  if (schema.additionalProperties) return `Record<string, ${typeOf(schema.additionalProperties)}>`;
  return schema.type === "integer" ? "number" : (schema.type ?? "unknown");
}

function objectOf({ properties, required = [] }) {
  const fields = Object.entries(properties).map(
    ([name, schema]) => `${name}${required.includes(name) ? "" : "?"}: ${typeOf(schema)}`,
  );
  return `{ ${fields.join("; ")} }`;
}

const { schemas } = JSON.parse(readFileSync("../openapi.json", "utf8")).components;
const types = Object.entries(schemas).map(([name, schema]) => `export type ${name} = ${typeOf(schema)};\n`);
writeFileSync("api-types.d.ts", types.join(""));

// Translates the Rust types of the page's data into TypeScript, so that `tsc` checks the scripts against what
// the collector really writes. The result is the namespace `Data` in `page-data.d.ts`.

import { readFileSync, writeFileSync } from "node:fs";

const HTML = "../src/report/render/html";
const FILES = ["data", "findings", "flags", "rows"].map((name) => `${HTML}/${name}.rs`);

/** How serde writes the types that those files do not define. */
const OTHER_TYPES = `
${["u32", "u64", "usize", "i128"].map((name) => `type ${name} = number;`).join("\n")}
type bool = boolean;
type str = string;
type String = string;
type Box<T> = T;
type Option<T> = T | null;
type Vec<T> = T[];
type Table<T> = T[];
type BTreeMap<K extends string | number, V> = Record<K, V>;
type Tree<_Roots> = [caller: number, frame: number][];
type Shares<T> = [T, number][];
type SmallVec<Array> = Array;
type Origin = string;
type Scope = "all" | "library";
type Timeline = { step: number; live_bytes: number[]; peak_at: number; operations: number };`;

/** Generic types are spelled alike in both languages. Lifetimes, slices, arrays and tuples are not. */
function translate(type) {
  return type
    .replace(/&'\w+ |<'\w+>/g, "")
    .replace(/\[(.+?)(?:; \w+)?\]/g, "Vec<$1>")
    .replaceAll("(", "[")
    .replaceAll(")", "]");
}

function structType(body) {
  const [fields, flattened] = [[], []];
  for (const [, attributes, name, type] of body.matchAll(/((?: +#\[.*\]\n)*) +(?:pub )?(\w+): (.+),\n/g)) {
    if (attributes.includes("(flatten)")) {
      flattened.push(translate(type));
    } else if (attributes.includes("skip_serializing_if")) {
      fields.push(`${name}?: NonNullable<${translate(type)}>`);
    } else if (!attributes.includes("(skip)")) {
      fields.push(`${name}: ${translate(type)}`);
    }
  }
  return [`{ ${fields.join("; ")} }`, ...flattened].join(" & ");
}

/** The enum must have no fields, and be written in snake case. */
function enumType(body) {
  const snakeCase = (name) => name.replace(/\B[A-Z]/g, "_$&").toLowerCase();
  return body
    .match(/\w+/g)
    .map((name) => `"${snakeCase(name)}"`)
    .join(" | ");
}

function declarations(file) {
  const source = readFileSync(new URL(file, import.meta.url), "utf8").replace(/^ *\/\/.*\n/gm, "");
  const aliases = source.matchAll(/^(?:pub )?type (\w+(?:<.*?>)?) = (.+);$/gm);
  const items = source.matchAll(/Serialize\)\]\n(?:#.*\n)*pub (struct|enum) (\w+).* \{\n([^}]*)\}/g);
  return [
    ...[...aliases].map(([, name, type]) => `type ${name} = ${translate(type)};`),
    ...[...items].map(
      ([, kind, name, body]) => `type ${name} = ${kind === "enum" ? enumType(body) : structType(body)};`,
    ),
  ];
}

const lines = ["declare namespace Data {", OTHER_TYPES, ...FILES.flatMap(declarations), "}", ""];
writeFileSync(new URL("page-data.d.ts", import.meta.url), lines.join("\n"));

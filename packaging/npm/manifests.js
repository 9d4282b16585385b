// manifests.js FOLDER OS CPU: writes package.json in FOLDER/launcher and FOLDER/native, from what
// `cargo metadata` prints to standard input.
"use strict";

const { readFileSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");

const PLATFORMS = ["darwin-arm64", "darwin-x64", "linux-arm64", "linux-x64"];

const [folder, os, cpu] = process.argv.slice(2);
const crate = JSON.parse(readFileSync(0, "utf8")).packages[0];
const { name, version, description, license, keywords } = crate;
const repository = crate.repository ?? undefined;

const manifests = {
  launcher: {
    name,
    description,
    keywords,
    bin: { interlock: "bin/interlock.js" },
    main: "client/index.js",
    types: "client/index.d.ts",
    engines: { node: ">=18" },
    optionalDependencies: Object.fromEntries(PLATFORMS.map((one) => [`${name}-${one}`, version])),
  },
  native: {
    name: `${name}-${os}-${cpu}`,
    description: `The native program of ${name}, for ${os} on ${cpu}`,
    os: [os],
    cpu: [cpu],
    // Yarn would otherwise leave the program in a zip file.
    preferUnplugged: true,
  },
};

for (const [kind, manifest] of Object.entries(manifests)) {
  const text = JSON.stringify({ ...manifest, version, license, repository }, null, 2);
  writeFileSync(join(folder, kind, "package.json"), `${text}\n`);
}

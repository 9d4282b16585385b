"use strict";

const { configs } = require("typescript-eslint");

const globals = { clearTimeout: "readonly", console: "readonly", process: "readonly", setTimeout: "readonly" };

module.exports = [
  require("@eslint/js").configs.recommended,
  { files: ["**/*.js"], languageOptions: { sourceType: "commonjs", globals } },
  { files: ["src/**/*.js"], languageOptions: { sourceType: "module" } },
  ...configs.recommended.map((config) => ({ ...config, files: ["clients/**/*.ts"] })),
];

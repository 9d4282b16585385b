"use strict";

module.exports = [
  require("@eslint/js").configs.recommended,
  {
    languageOptions: {
      sourceType: "commonjs",
      globals: { console: "readonly", process: "readonly" },
    },
  },
];

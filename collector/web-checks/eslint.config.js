import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error" } },
  { files: ["web-checks/**/*.js"], languageOptions: { globals: globals.node } },
  {
    files: ["src/report/render/html/page/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-syntax": [
        "error",
        {
          selector: "Identifier[name=/^(innerHTML|outerHTML|insertAdjacentHTML)$/]",
          message: "Names from a profile must stay text. Build elements with dom.js.",
        },
        {
          selector: ":matches(ImportDefaultSpecifier, ImportNamespaceSpecifier)",
          message: "The scripts are joined into one scope, so import by name.",
        },
      ],
    },
  },
];

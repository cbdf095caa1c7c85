import js from "@eslint/js";
import globals from "globals";

const markupSinks = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
  property,
  message: "Build nodes and set their text, so that users' text is never read as markup.",
}));

export default [
  { ignores: ["target/", ".dev/", "fuzz/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-restricted-properties": ["error", ...markupSinks],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  { files: ["tests/grpc/*.js"], languageOptions: { globals: globals.node } },
];

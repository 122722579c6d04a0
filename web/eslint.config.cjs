module.exports = [
  require("@eslint/js").configs.recommended,
  { files: ["**/*.js"], languageOptions: { sourceType: "script", globals: require("globals").browser } },
];

export default {
  extends: "stylelint-config-recommended",
  // It compares selectors of unrelated components, such as any two that end in `> *`.
  rules: { "no-descending-specificity": null },
};

// Drives the reports in headless Chromium. `cargo test --test cli html` writes them, from the
// profiles in tests/cli/html, and runs this file.

import "./browser/basics.js";
import "./browser/diff.js";
import "./browser/find.js";
import "./browser/history.js";
import "./browser/layout.js";
import "./browser/main-path.js";
import "./browser/navigation.js";
import "./browser/ranking.js";
import "./browser/sampled.js";
import "./browser/views.js";
import "./browser/workday.js";

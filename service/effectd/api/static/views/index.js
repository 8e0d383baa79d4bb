// The views of a feature. Each has a `title`, and makes its `controls` and, with `build`, its contents.
// Both get the context: the `state`, the `model`, the `dataset`, the `summary`'s rows and the `features`' names.

import { comparison } from "./comparison.js";
import { effect } from "./effect.js";
import { interactions } from "./interactions.js";
import { monotonicity } from "./monotonicity.js";
import { observed } from "./observed.js";
import { regions } from "./regions.js";
import { report } from "./report.js";
import { whatif } from "./whatif.js";

export const VIEWS = { effect, regions, interactions, observed, monotonicity, whatif, comparison, report };

// Usage, in the suite's folder: node run.mjs BASE_URL. Runs the suite and prints each test with its result, as JSON.
import { createRequire } from "node:module";
import { argv, stdout } from "node:process";
import { pathToFileURL } from "node:url";

// The suite's own default of 100 makes a small machine miss its two-second lifetimes.
const TESTS_AT_ONCE = 40;

const { getResults, runTests } = await import(pathToFileURL("client/runner.mjs").href);
/** @type {{ default: { tests: { id: string, kind?: string, depends_on?: string[] }[] }[] }} */
const { default: sections } = await import(pathToFileURL("tests/index.mjs").href);
const fetch = createRequire(pathToFileURL("package.json"))("node-fetch");

await runTests(sections, fetch, false, argv[2], TESTS_AT_ONCE);

/** @type {Record<string, true | [string, string]>} */
const results = getResults();
const outcomes = sections
  .flatMap((section) => section.tests)
  .filter((test) => test.id in results)
  .map(({ id, kind = "required", depends_on = [] }) => {
    const result = results[id];
    return { id, kind, depends_on, failure: result === true ? null : result.join(": ") };
  });
stdout.write(JSON.stringify(outcomes));

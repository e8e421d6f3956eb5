// Drives Chromium for the tests and benchmarks. A line in is `[selector, method, ...arguments]`, for Playwright's
// locator or, with no selector, its page. A line out is `{value}` or `{error}`.

const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");
const { chromium } = require("playwright-core");

/** What axe-core finds, in light and in dark. @param {import("playwright-core").Page} page */
async function violations(page) {
  await page.evaluate(readFileSync(process.env.AXE_SCRIPT ?? "", "utf8"));
  const found = [];
  for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
    await page.emulateMedia({ colorScheme });
    /** @type {{id: string, nodes: {html: string, failureSummary: string}[]}[]} */
    const rules = await page.evaluate("axe.run({resultTypes: ['violations']}).then((result) => result.violations)");
    for (const { id, nodes } of rules) {
      found.push(...nodes.map((node) => `${id}, in ${colorScheme}: ${node.html}\n${node.failureSummary}`));
    }
  }
  return found;
}

async function main() {
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  // Chromium cannot be given the tests' own certificate authority in a file.
  const context = await browser.newContext({ viewport: { width: 1200, height: 800 }, ignoreHTTPSErrors: true });
  context.setDefaultTimeout(90_000);
  /** @type {Error[]} */
  const thrown = [];
  context.on("weberror", (event) => thrown.push(event.error()));
  let page = await context.newPage();
  for await (const line of createInterface({ input: process.stdin })) {
    const [selector, method, ...rest] = JSON.parse(line);
    try {
      if (method === "newTab") page = await context.newPage();
      if (method === "violations") {
        console.log(JSON.stringify({ value: await violations(page) }));
        continue;
      }
      const target = selector ? page.locator(selector).first() : page;
      if (method === "dragTo") rest[0] = page.locator(rest[0]).first();
      const value = method === "newTab" ? null : await Reflect.get(target, method).apply(target, rest);
      if (thrown.length > 0) throw thrown[0];
      console.log(JSON.stringify({ value: method === "evaluate" ? value : null }));
    } catch (error) {
      console.log(JSON.stringify({ error: `${error}\n${thrown}\n${await page.innerText("body")}` }));
    }
  }
  await browser.close();
}

main();

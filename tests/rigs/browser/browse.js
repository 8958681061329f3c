// @ts-check
// Usage: node browse.js PROFILE SCREENSHOT light|dark URL EXPRESSION [HOST:PORT...]
//
// Opens URL in headless Chromium, waits until EXPRESSION gives something true in one of its frames,
// prints that as JSON and saves a screenshot. The browser can connect only to the HOST:PORTs given.
'use strict';

const {Tab} = require('./chromium');

const PATIENCE_MS = 240_000;
const [profile, screenshot, scheme, url, expression, ...servers] = process.argv.slice(2);

async function main() {
    const tab = new Tab(profile, servers);

    await tab.attach();
    await tab.navigate(url, scheme);

    const answer = await tab.until(expression, PATIENCE_MS);
    await tab.screenshot(screenshot);
    console.log(JSON.stringify({answer}));

    await tab.close();
    process.exitCode = answer ? 0 : 1;
}

process.exitCode = 1; // In case the browser dies first.
main();

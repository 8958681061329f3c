// @ts-check
// Usage: node browse.js PROFILE SCREENSHOT light|dark URL EXPRESSION [HOST:PORT...]
//
// Opens URL in headless Chromium, waits until EXPRESSION gives something true in one of its frames,
// prints that as JSON and saves a screenshot. The browser can connect only to the HOST:PORTs given.
'use strict';

const {spawn} = require('child_process');
const {once} = require('events');
const fs = require('fs');
const {setTimeout: pause} = require('timers/promises');

const PATIENCE_MS = 90_000;
const [profile, screenshot, scheme, url, expression, ...servers] = process.argv.slice(2);

const rules = [...servers.map(server => `MAP ${server} ${server}`), 'MAP * ~NOTFOUND'];
const browser = spawn('chromium', [
    '--headless', '--remote-debugging-pipe', `--user-data-dir=${profile}`, '--window-size=1280,900',
    '--no-proxy-server', `--host-resolver-rules=${rules.join(', ')}`,
    '--disable-background-networking', '--disable-dev-shm-usage', '--disable-gpu',
    '--no-sandbox', // It cannot start as root or in a container otherwise.
], {
    env: {PATH: process.env.PATH, HOME: profile, DBUS_SESSION_BUS_ADDRESS: 'disabled:', DBUS_SYSTEM_BUS_ADDRESS: 'disabled:'},
    stdio: ['ignore', 'ignore', 'inherit', 'pipe', 'pipe'],
});
const commands = /** @type {import('stream').Writable} */ (browser.stdio[3]);
const replies = /** @type {import('stream').Readable} */ (browser.stdio[4]);

/** @type {Array<(result: any) => void>} */
const waiting = [];
/** @type {Set<number>} */
const frames = new Set();
let unread = '';

replies.setEncoding('utf8').on('data', (/** @type {string} */ text) => {
    const messages = (unread + text).split('\0');

    unread = messages.pop() ?? '';
    for (const {id, result, method, params} of messages.map(message => JSON.parse(message))) {
        if (method === 'Runtime.executionContextCreated')
            frames.add(params.context.id);
        else if (id !== undefined)
            waiting[id](result);
    }
});

/**
 * Makes a call of the DevTools protocol. One that fails gives undefined.
 * @param {string} method
 * @param {object} params
 * @param {string} [sessionId]
 * @returns {Promise<any>}
 */
function call(method, params, sessionId) {
    return new Promise(resolve => {
        const id = waiting.push(resolve) - 1;
        commands.write(JSON.stringify({id, method, params, sessionId}) + '\0');
    });
}

/**
 * @param {string} session
 * @returns {Promise<unknown>} Undefined if patience runs out.
 */
async function awaitAnswer(session) {
    for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await pause(100)) {
        for (const contextId of frames) {
            const reply = await call('Runtime.evaluate',
                {expression, contextId, returnByValue: true, awaitPromise: true}, session);
            if (reply?.result.value)
                return reply.result.value;
        }
    }
    return undefined;
}

async function main() {
    const {targetId} = await call('Target.createTarget', {url: 'about:blank'});
    const {sessionId} = await call('Target.attachToTarget', {targetId, flatten: true});

    await call('Emulation.setEmulatedMedia',
        {features: [{name: 'prefers-color-scheme', value: scheme}]}, sessionId);
    await call('Page.navigate', {url}, sessionId);
    await call('Runtime.enable', {}, sessionId);

    const answer = await awaitAnswer(sessionId);
    const {data} = await call('Page.captureScreenshot', {}, sessionId);
    fs.writeFileSync(screenshot, data, 'base64');
    console.log(JSON.stringify({answer}));

    call('Browser.close', {});
    await once(browser, 'exit');
    process.exitCode = answer ? 0 : 1;
}

process.exitCode = 1; // In case the browser dies first.
main();

// @ts-check
// One tab of a headless Chromium, by the DevTools protocol.
'use strict';

const {spawn} = require('child_process');
const {once} = require('events');
const fs = require('fs');
const {setTimeout: pause} = require('timers/promises');

class Tab {
    /**
     * @param {string} profile A directory for the browser's files.
     * @param {string[]} servers It can connect only to these HOST:PORTs.
     */
    constructor(profile, servers) {
        const rules = [...servers.map(server => `MAP ${server} ${server}`), 'MAP * ~NOTFOUND'];

        this.browser = spawn('chromium', [
            '--headless', '--remote-debugging-pipe', `--user-data-dir=${profile}`, '--window-size=1280,900',
            '--no-proxy-server', `--host-resolver-rules=${rules.join(', ')}`,
            '--disable-background-networking', '--disable-dev-shm-usage', '--disable-gpu',
            '--no-sandbox', // It cannot start as root or in a container otherwise.
        ], {
            env: {
                PATH: process.env.PATH,
                HOME: profile,
                DBUS_SESSION_BUS_ADDRESS: 'disabled:',
                DBUS_SYSTEM_BUS_ADDRESS: 'disabled:',
            },
            stdio: ['ignore', 'ignore', 'inherit', 'pipe', 'pipe'],
        });
        /** @type {string | undefined} */
        this.sessionId = undefined;
        /** @type {Array<(result: any) => void>} */
        this.waiting = [];
        /** @type {Set<number>} */
        this.frames = new Set();
        /** @type {Array<{method: string, params: any}>} All that the browser has announced. */
        this.events = [];

        let unread = '';
        const replies = /** @type {import('stream').Readable} */ (this.browser.stdio[4]);
        replies.setEncoding('utf8').on('data', (/** @type {string} */ text) => {
            const messages = (unread + text).split('\0');

            unread = messages.pop() ?? '';
            messages.forEach(message => this.receive(JSON.parse(message)));
        });
    }

    /** @param {{id?: number, result?: any, method: string, params: any}} message */
    receive({id, result, method, params}) {
        if (id !== undefined)
            this.waiting[id](result);
        else if (method === 'Runtime.executionContextCreated')
            this.frames.add(params.context.id);
        else
            this.events.push({method, params});
    }

    /**
     * A call that fails gives undefined.
     * @param {string} method
     * @param {object} [params]
     * @returns {Promise<any>}
     */
    call(method, params = {}) {
        const commands = /** @type {import('stream').Writable} */ (this.browser.stdio[3]);

        return new Promise(resolve => {
            const id = this.waiting.push(resolve) - 1;
            commands.write(JSON.stringify({id, method, params, sessionId: this.sessionId}) + '\0');
        });
    }

    async attach() {
        const {targetId} = await this.call('Target.createTarget', {url: 'about:blank'});

        this.sessionId = (await this.call('Target.attachToTarget', {targetId, flatten: true})).sessionId;
    }

    /**
     * @param {string} url
     * @param {string} scheme "light" or "dark"
     */
    async navigate(url, scheme) {
        await this.call('Emulation.setEmulatedMedia', {features: [{name: 'prefers-color-scheme', value: scheme}]});
        await this.call('Page.navigate', {url});
        await this.call('Runtime.enable');
    }

    /**
     * The first true value that the expression has in one of the tab's frames.
     * @param {string} expression
     * @param {number} patienceMs
     * @returns {Promise<any>} Undefined if patience runs out.
     */
    async until(expression, patienceMs) {
        for (const deadline = Date.now() + patienceMs; Date.now() < deadline; await pause(30)) {
            for (const contextId of this.frames) {
                const reply = await this.call('Runtime.evaluate',
                    {expression, contextId, returnByValue: true, awaitPromise: true});
                if (reply?.result.value && !reply.exceptionDetails)
                    return reply.result.value;
            }
        }
        return undefined;
    }

    /**
     * @param {string} path
     * @param {object} [params] Of Page.captureScreenshot.
     */
    async screenshot(path, params) {
        fs.writeFileSync(path, (await this.call('Page.captureScreenshot', params)).data, 'base64');
    }

    async close() {
        this.sessionId = undefined;
        this.call('Browser.close');
        await once(this.browser, 'exit');
    }
}

module.exports = {Tab};

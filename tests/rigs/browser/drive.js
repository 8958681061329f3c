// @ts-check
// Usage: node drive.js PROFILE
//
// Uses a page as a person would, in a headless Chromium that can connect to nothing. Each line of
// input is a JSON array: the name of one of the `verbs` below, and its arguments. Each line of
// output is {"answer": ...} or {"error": "..."}.
//
// A spot is "SELECTOR", "SELECTOR|TEXT" for the first such element whose text starts so, or
// "SELECTOR|TEXT|X|Y" for a place other than its middle: X is a share of its width, Y is pixels.
'use strict';

const readline = require('readline');
const {Tab} = require('./chromium');

const PATIENCE_MS = 110_000;
const CTRL = 2;
const tab = new Tab(process.argv[2], []);

/** @typedef {{x: number, y: number}} Point */

/** @param {string} expression */
async function until(expression) {
    const answer = await tab.until(expression, PATIENCE_MS);

    if (!answer)
        throw new Error(`never true: ${expression}; ${JSON.stringify(verbs.mishaps())}`);
    return answer;
}

/**
 * Runs in the page. It gives nothing unless the element is what a click there would hit.
 * @param {string} spot
 */
async function findSpot(spot) {
    const [selector, text, across, down] = spot.split('|');

    await new Promise(resolve => requestAnimationFrame(resolve));
    const element = [...document.querySelectorAll(selector)]
        .find(each => each.textContent?.startsWith(text ?? '') && each.getClientRects().length > 0);
    if (!element)
        return undefined;

    element.scrollIntoView({block: 'nearest'});
    await new Promise(resolve => requestAnimationFrame(resolve));
    const {left, top, width, height} = element.getBoundingClientRect();
    const point = {x: left + width * Number(across ?? 0.5), y: top + Number(down ?? height / 2)};
    return element.contains(document.elementFromPoint(point.x, point.y)) && point;
}

/** @type {(spot: string) => Promise<Point>} */
const locate = spot => until(`(${findSpot})(${JSON.stringify(spot)})`);

/** @type {(type: string, point: Point, more?: object) => Promise<unknown>} */
const mouse = (type, point, more) => tab.call('Input.dispatchMouseEvent', {type, ...point, ...more});

/** @type {(type: string, touchPoints: Point[]) => Promise<unknown>} */
const touch = (type, touchPoints) => tab.call('Input.dispatchTouchEvent', {type, touchPoints});

/** @type {(from: Point, to: Point) => Point[]} */
const stepsBetween = (from, to) =>
    [0.25, 0.5, 0.75, 1].map(share => ({x: from.x + share * (to.x - from.x), y: from.y + share * (to.y - from.y)}));

/** @type {Record<string, (...words: string[]) => unknown>} */
const verbs = {
    /** A narrow screen is a phone's, with touch. */
    async open(url, scheme, pixels) {
        const [width, height] = [Number(pixels), 900];
        const mobile = width < 600;

        await tab.call('Emulation.setDeviceMetricsOverride',
            {width, height, screenWidth: width, screenHeight: height, deviceScaleFactor: mobile ? 2 : 1, mobile});
        await tab.call('Emulation.setTouchEmulationEnabled', {enabled: mobile, maxTouchPoints: 2});
        tab.frames.clear();
        await tab.navigate(url, scheme);
        await until(`location.href == ${JSON.stringify(url)} && document.readyState == 'complete'`);
    },

    until,

    async awaitText(selector, part) {
        const texts = `[...document.querySelectorAll(${JSON.stringify(selector)})]
            .filter(each => each.getClientRects().length > 0).map(each => each.textContent)`;

        if (!await tab.until(`${texts}.some(text => text.includes(${JSON.stringify(part)}))`, PATIENCE_MS))
            throw new Error(`no "${part}" in ${selector}: ${await until(texts)}; ${JSON.stringify(verbs.mishaps())}`);
    },

    async hover(spot) {
        await mouse('mouseMoved', await locate(spot));
    },

    async click(spot, times = '1') {
        const point = await locate(spot);

        for (let clickCount = 1; clickCount <= Number(times); clickCount++) {
            await mouse('mousePressed', point, {button: 'left', clickCount});
            await mouse('mouseReleased', point, {button: 'left', clickCount});
        }
    },

    async drag(fromSpot, toSpot) {
        const [from, to] = [await locate(fromSpot), await locate(toSpot)];

        await mouse('mousePressed', from, {button: 'left', clickCount: 1});
        for (const point of stepsBetween(from, to))
            await mouse('mouseMoved', point, {button: 'left', buttons: 1});
        await mouse('mouseReleased', to, {button: 'left', clickCount: 1});
    },

    async ctrlWheel(spot, deltaY) {
        await mouse('mouseWheel', await locate(spot), {deltaX: 0, deltaY: Number(deltaY), modifiers: CTRL});
    },

    /** A finger goes from one spot to another, while a second may rest on a third. */
    async touch(fromSpot, toSpot = fromSpot, restingSpot = '') {
        const [from, to] = [await locate(fromSpot), await locate(toSpot)];
        const resting = restingSpot ? [await locate(restingSpot)] : [];

        await touch('touchStart', [...resting, from]);
        for (const point of toSpot === fromSpot ? [] : stepsBetween(from, to))
            await touch('touchMove', [...resting, point]);
        await touch('touchEnd', []);
    },

    async press(...keys) {
        /** @type {Record<string, number>} */
        const codes = {Tab: 9, Enter: 13, Escape: 27, ArrowLeft: 37, ArrowUp: 38, ArrowRight: 39, ArrowDown: 40};

        for (const key of keys) {
            const text = key === 'Enter' ? '\r' : key.length === 1 ? key : undefined;

            await tab.call('Input.dispatchKeyEvent', {type: 'keyDown', key, text, windowsVirtualKeyCode: codes[key]});
            await tab.call('Input.dispatchKeyEvent', {type: 'keyUp', key, windowsVirtualKeyCode: codes[key]});
        }
    },

    /** Of the whole page. */
    async screenshot(path) {
        const {cssContentSize} = await tab.call('Page.getLayoutMetrics');
        const width = await until('innerWidth');

        await tab.screenshot(path, {captureBeyondViewport: true, clip: {...cssContentSize, width, scale: 1}});
    },

    /** Every request but for the pages themselves, and every exception, refusal and dialog. */
    mishaps() {
        return tab.events.filter(({method, params}) =>
            ['Runtime.exceptionThrown', 'Page.javascriptDialogOpening'].includes(method) ||
            (method === 'Log.entryAdded' && params.entry.level === 'error') ||
            (method === 'Network.requestWillBeSent' && !params.request.url.startsWith('data:') &&
                (params.type !== 'Document' || params.initiator.type !== 'other')));
    },
};

async function main() {
    await tab.attach();
    for (const domain of ['Network', 'Log', 'Page'])
        await tab.call(`${domain}.enable`);

    for await (const line of readline.createInterface({input: process.stdin})) {
        const [verb, ...words] = JSON.parse(line);

        try {
            console.log(JSON.stringify({answer: await verbs[verb](...words) ?? true}));
        } catch (error) {
            console.log(JSON.stringify({error: String(error)}));
        }
    }
    await tab.close();
}

main();

// Answers each line of its input, for tests/system/node.c. "slow" blocks the event loop, and
// "lock" has it wait for the worker thread that an argument asks for.
const readline = require('readline');
const {Worker, isMainThread, parentPort} = require('worker_threads');

function priceBasket(items) {
    let total = 0;
    for (let i = 0; i < items; i++)
        total += Math.sqrt(i);
    return total;
}

function renderInvoice(microseconds) {
    let total = 0;
    for (const start = process.cpuUsage(); process.cpuUsage(start).user < microseconds;)
        total += priceBasket(200000);
    return total;
}

function rebuildIndex(lock) {
    renderInvoice(400000);
    Atomics.store(lock, 0, 0);
    Atomics.notify(lock, 0);
}

function readIndex(keeper) {
    const lock = new Int32Array(new SharedArrayBuffer(4)).fill(1);

    keeper.postMessage(lock);
    Atomics.wait(lock, 0, 1);
}

function serve(keeper) {
    readline.createInterface({input: process.stdin}).on('line', function handleRequest(line) {
        if (line === 'slow')
            renderInvoice(400000);
        if (line === 'lock')
            readIndex(keeper);
        console.log('done');
    });

    // Seldom, and not while the test attaches, so that a request is the usual round.
    process.stdin.once('data', () => setInterval(function bystander() {}, 100).unref());
    keeper?.unref();
    console.log('ready');
}

if (isMainThread && process.argv.length < 3) {
    serve();
} else if (isMainThread) {
    const keeper = new Worker(__filename).once('message', () => serve(keeper));
} else {
    parentPort.on('message', rebuildIndex).postMessage('ready');
}

// Answers each line of its input, for tests/system/node.c. "slow" blocks the event loop.
const readline = require('readline');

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

function handleRequest(line) {
    if (line === 'slow')
        renderInvoice(400000);
    console.log('done');
}

readline.createInterface({input: process.stdin}).on('line', handleRequest);
setInterval(function bystander() {}, 5).unref();
console.log('ready');

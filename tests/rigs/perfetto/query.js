// @ts-check
// Usage: node query.js DIST TRACE SQL...
//
// Loads TRACE into Perfetto's own trace processor, the WebAssembly build that its UI runs, with no
// browser and no network. Prints a line for each query: a JSON array with an object for each row.
// DIST is the directory that set-up.sh makes.
'use strict';

const fs = require('fs');
const path = require('path');
const vm = require('vm');
const {Reader, bytesField, numberField, select} = require('./protobuf.js');

// From Perfetto's trace_processor.proto.
const STREAM_MESSAGE = 1;
const Method = {APPEND: 1, FINALIZE: 2, QUERY: 3};
const Rpc = {SEQUENCE: 1, METHOD: 2, DATA: 101, QUERY: 103, APPENDED: 201, RESULT: 203};
const QUERY_SQL = 1;
const Result = {COLUMN: 1, ERROR: 2, BATCH: 3};
const Batch = {TYPES: 1, INTEGERS: 2, FLOATS: 3, STRINGS: 5};
const CellType = {INTEGER: 2, FLOAT: 3, STRING: 4};

const CHUNK_BYTES = 4 << 20;

/** @typedef {bigint | number | string | null} Cell */
/** @typedef {{columns: string[], cells: Cell[]}} Table */
/** @typedef {{data: any}} Message */
/** @typedef {{postMessage(data: Uint8Array): void, onmessage?(message: Message): void}} Port */

/**
 * Runs the engine's script, which takes itself to be in a web worker, and hands it our port.
 * @param {string} dist
 * @param {Port} port
 * @returns {Promise<void>}
 */
async function startWorker(dist, port) {
    class LocalRequest {
        status = 200;
        response = Buffer.alloc(0);

        /**
         * @param {string} _method
         * @param {string} url
         */
        open(_method, url) {
            this.response = fs.readFileSync(path.join(dist, path.basename(url)));
        }

        send() {}
    }

    /** @type {any} */
    const worker = Object.assign(globalThis, {
        self: globalThis,
        location: {href: 'file:///'},
        importScripts() {},
        XMLHttpRequest: LocalRequest,
    });
    console.warn = () => {}; // The engine's log.
    vm.runInThisContext(fs.readFileSync(path.join(dist, 'engine_bundle.js'), 'utf8'));

    // It compiles at once, but finishes starting from promise callbacks.
    await new Promise((resolve) => setImmediate(resolve));
    worker.onmessage({data: port});
}

/**
 * @param {Buffer} batch
 * @returns {Cell[]}
 */
function readCells(batch) {
    const [types, integers, floats, texts] =
        [Batch.TYPES, Batch.INTEGERS, Batch.FLOATS, Batch.STRINGS].map(
            (field) => new Reader(Buffer.concat(select([batch], field))));
    const strings = texts.bytes.toString().split('\0').values();

    return [...types.bytes].map((type) => {
        switch (type) {
        case CellType.INTEGER:
            return integers.varint();
        case CellType.FLOAT:
            return floats.take(8).readDoubleLE();
        case CellType.STRING:
            return strings.next().value ?? null;
        default:
            return null;
        }
    });
}

/**
 * @param {Buffer[]} results
 * @returns {void}
 */
function throwAnyError(results) {
    const error = select(results, Result.ERROR).join('');

    if (error)
        throw new Error(error);
}

class TraceProcessor {
    sequence = 0;
    /** @type {Buffer[]} */
    received = [];
    /** @type {Port} */
    port = {postMessage: (data) => this.received.push(Buffer.from(data))};

    /**
     * The engine has answered by the time its handler returns.
     * @param {number} method
     * @param {...Buffer} fields
     * @returns {Buffer[]}
     */
    call(method, ...fields) {
        const header = [numberField(Rpc.SEQUENCE, this.sequence++), numberField(Rpc.METHOD, method)];

        this.port.onmessage?.({data: bytesField(STREAM_MESSAGE, ...header, ...fields)});
        return select(this.received.splice(0), STREAM_MESSAGE);
    }

    /**
     * @param {Buffer} trace
     * @returns {void}
     */
    load(trace) {
        for (let offset = 0; offset < trace.length; offset += CHUNK_BYTES) {
            const data = bytesField(Rpc.DATA, trace.subarray(offset, offset + CHUNK_BYTES));

            throwAnyError(select(this.call(Method.APPEND, data), Rpc.APPENDED));
        }
        this.call(Method.FINALIZE);
    }

    /**
     * @param {string} sql
     * @returns {Table}
     */
    query(sql) {
        const request = bytesField(Rpc.QUERY, bytesField(QUERY_SQL, Buffer.from(sql)));
        const results = select(this.call(Method.QUERY, request), Rpc.RESULT);

        throwAnyError(results);
        return {
            columns: select(results, Result.COLUMN).map(String),
            cells: select(results, Result.BATCH).flatMap(readCells),
        };
    }
}

/**
 * JSON.stringify() refuses a bigint, and a time would lose digits as a number.
 * @param {Table} table
 * @returns {string}
 */
function toJson({columns, cells}) {
    const members = cells.map((cell, index) => {
        const value = typeof cell === 'bigint' ? cell : JSON.stringify(cell);

        return `${JSON.stringify(columns[index % columns.length])}:${value}`;
    });
    const rows = [];

    for (let start = 0; start < members.length; start += columns.length)
        rows.push(`{${members.slice(start, start + columns.length)}}`);
    return `[${rows}]`;
}

/**
 * @param {string[]} operands
 * @returns {Promise<void>}
 */
async function main([dist, trace, ...queries]) {
    if (queries.length === 0)
        throw new Error('usage: node query.js DIST TRACE SQL...');

    const processor = new TraceProcessor();
    await startWorker(dist, processor.port);
    processor.load(fs.readFileSync(trace));
    for (const sql of queries)
        process.stdout.write(toJson(processor.query(sql)) + '\n');
}

main(process.argv.slice(2)).catch((/** @type {Error} */ error) => {
    console.error(`query.js: ${error.message}`);
    process.exitCode = 1;
});

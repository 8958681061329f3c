// @ts-check
// As much of protobuf's wire format as it takes to talk to the trace processor.
'use strict';

const WIRE_VARINT = 0;
const WIRE_FIXED64 = 1;
const WIRE_BYTES = 2;

/**
 * @param {number} value
 * @returns {Buffer}
 */
function varint(value) {
    const bytes = [];

    for (; value >= 0x80; value = Math.floor(value / 0x80))
        bytes.push((value % 0x80) | 0x80);
    return Buffer.from([...bytes, value]);
}

/**
 * @param {number} field
 * @param {number} value
 * @returns {Buffer}
 */
function numberField(field, value) {
    return Buffer.concat([varint((field << 3) | WIRE_VARINT), varint(value)]);
}

/**
 * @param {number} field
 * @param {...Buffer} parts
 * @returns {Buffer}
 */
function bytesField(field, ...parts) {
    const body = Buffer.concat(parts);

    return Buffer.concat([varint((field << 3) | WIRE_BYTES), varint(body.length), body]);
}

class Reader {
    /** @param {Buffer} bytes */
    constructor(bytes) {
        this.bytes = bytes;
        this.offset = 0;
    }

    /** @returns {boolean} */
    atEnd() {
        return this.offset >= this.bytes.length;
    }

    /** @returns {bigint} */
    varint() {
        for (let value = 0n, shift = 0n; ; shift += 7n) {
            const byte = this.bytes.readUInt8(this.offset++);

            value |= BigInt(byte & 0x7f) << shift;
            if (byte < 0x80)
                return BigInt.asIntN(64, value);
        }
    }

    /**
     * @param {number} size
     * @returns {Buffer}
     */
    take(size) {
        this.offset += size;
        return this.bytes.subarray(this.offset - size, this.offset);
    }
}

/**
 * Every occurrence of a string, a nested message or a packed list, in any of the messages.
 * @param {Buffer[]} messages
 * @param {number} field
 * @returns {Buffer[]}
 */
function select(messages, field) {
    const reader = new Reader(Buffer.concat(messages));
    const found = [];

    while (!reader.atEnd()) {
        const tag = Number(reader.varint());
        const wire = tag & 7;

        if (wire === WIRE_VARINT) {
            reader.varint();
        } else if (wire === WIRE_BYTES) {
            const value = reader.take(Number(reader.varint()));

            if (tag >> 3 === field)
                found.push(value);
        } else {
            reader.take(wire === WIRE_FIXED64 ? 8 : 4);
        }
    }
    return found;
}

module.exports = {Reader, bytesField, numberField, select};

// The timeline's data, in the forms that drawing and adding up need. blend.h explains its pieces.

/** @type {TimelineData} */
const data = readData('timeline-data');

/** As in stack-walk.h. The names are also those of colours in page.css. */
const State = {running: 0, blocked: 1, preempted: 2, unknown: 3, gap: 4};
const STATES = 5;

/** As in blend.h. */
const PieceKind = {exact: 0, total: 1, blendStart: 2, blendRest: 3};
const PIECE_KINDS = 4;

/** @typedef {{stack: number, length: number}} Piece Stack 0 means that nothing was recorded. */

/**
 * A piece whose place is known, or the pieces of a blend.
 * @typedef {Span & {pieces: Piece[], isAddedUp: boolean}} Period
 */

/**
 * A frame for as long as it stays on the stack. `before` is the length of its row's earlier boxes.
 * @typedef {Span & {stack: number, before: number, isAddedUp: boolean}} Box
 */

/** @type {(value: number, least: number, most: number) => number} */
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

/** @type {(span: Span) => number} */
const lengthOf = span => span.to - span.from;

/** @type {(a: Span, b: Span) => number} */
const overlapOf = (a, b) => Math.max(0, Math.min(a.to, b.to) - Math.max(a.from, b.from));

/** @type {(stack: number) => string} */
const nameOf = stack => data.names[data.stacks[3 * stack - 2]];

/** @type {(stack: number) => number} */
const stateOf = stack => data.stacks[3 * stack - 1];

/** @type {number[][]} */
const knownPaths = [[]];

/**
 * The stack's callers, outermost first, and then itself.
 * @param {number} stack
 * @returns {number[]}
 */
function pathOf(stack) {
    if (!knownPaths[stack])
        knownPaths[stack] = [...pathOf(data.stacks[3 * stack - 3]), stack];
    return knownPaths[stack];
}

/**
 * The index of the first span that ends after `time`, or their number if none does.
 * @param {Span[]} spans In order, without overlaps.
 * @param {number} time
 */
function indexAfter(spans, time) {
    let low = 0;

    for (let high = spans.length; low < high;) {
        const middle = (low + high) >> 1;

        if (spans[middle].to <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/** @param {LaneData} lane */
function readPeriods(lane) {
    /** @type {Period[]} */
    const periods = [];

    for (let i = 0, time = lane.from; i < lane.pieces.length; i += 2) {
        const kind = lane.pieces[i + 1] % PIECE_KINDS;
        const piece = {length: lane.pieces[i], stack: (lane.pieces[i + 1] - kind) / PIECE_KINDS};

        if (kind === PieceKind.blendRest)
            periods[periods.length - 1].pieces.push(piece);
        else
            periods.push({from: time, to: time, pieces: [piece], isAddedUp: kind !== PieceKind.exact});
        time += piece.length;
        periods[periods.length - 1].to = time;
    }
    return periods;
}

/**
 * Brings a blend's pieces with the same callers together, so that it draws as a small flame graph.
 * @param {Piece[]} pieces
 * @param {number} depth They agree above this.
 * @returns {Piece[]}
 */
function groupByCallers(pieces, depth) {
    /** @type {Map<number | undefined, Piece[]>} */
    const groups = new Map();

    if (pieces.length === 1)
        return pieces;
    for (const piece of pieces) {
        const frame = pathOf(piece.stack)[depth];

        groups.set(frame, [...groups.get(frame) || [], piece]);
    }
    return [...groups].flatMap(([frame, group]) => frame ? groupByCallers(group, depth + 1) : group);
}

/**
 * @param {Box[]} row
 * @param {Span & {stack: number, isAddedUp: boolean}} stay
 */
function extendRow(row, {from, to, stack, isAddedUp}) {
    const last = row[row.length - 1];

    if (last && last.stack === stack && last.to === from) {
        last.to = to;
        last.isAddedUp = last.isAddedUp || isAddedUp;
    } else {
        row.push({from, to, stack, isAddedUp, before: last ? last.before + lengthOf(last) : 0});
    }
}

/** One thread, as one engine saw it. */
class Lane {
    /** @param {LaneData} info */
    constructor(info) {
        this.info = info;
        this.periods = readPeriods(info);
        /** @type {Box[][] | undefined} */
        this.knownRows = undefined;

        /** For each period and state, the time in that state before the period. */
        this.sums = new Float64Array((this.periods.length + 1) * STATES);
        this.periods.forEach((period, i) => {
            this.sums.copyWithin((i + 1) * STATES, i * STATES, (i + 1) * STATES);
            for (const {stack, length} of period.pieces.filter(piece => piece.stack))
                this.sums[(i + 1) * STATES + stateOf(stack)] += length;
        });
    }

    /** Its boxes by depth. Few lanes are ever opened, so they are made on first use. */
    get rows() {
        if (this.knownRows)
            return this.knownRows;

        /** @type {Box[][]} */
        const rows = [];
        for (const {from: start, pieces, isAddedUp} of this.periods) {
            let from = start;

            for (const piece of groupByCallers(pieces, 0)) {
                const to = from + piece.length;

                for (const [depth, stack] of pathOf(piece.stack).entries()) {
                    rows[depth] = rows[depth] || [];
                    extendRow(rows[depth], {from, to, stack, isAddedUp});
                }
                from = to;
            }
        }
        this.knownRows = rows;
        return rows;
    }

    /**
     * The time in a state up to a moment. A blend's is taken to be spread evenly.
     * @param {number} state
     * @param {number} time
     */
    timeUntil(state, time) {
        const index = indexAfter(this.periods, time);
        const period = this.periods[index];
        const before = this.sums[index * STATES + state];

        if (!period || time <= period.from)
            return before;
        const within = this.sums[(index + 1) * STATES + state] - before;
        return before + within * (time - period.from) / lengthOf(period);
    }

    /**
     * @param {number} state
     * @param {Span} span
     */
    timeIn(state, span) {
        return this.timeUntil(state, span.to) - this.timeUntil(state, span.from);
    }

    /**
     * The time of each stack within a span, and whether any had to be taken from part of a blend.
     * @param {Span} span
     */
    timeByStack(span) {
        /** @type {Map<number, number>} */
        const times = new Map();
        let isEstimate = false;

        for (let i = indexAfter(this.periods, span.from); i < this.periods.length; i++) {
            const period = this.periods[i];
            const share = overlapOf(period, span) / lengthOf(period);

            if (period.from >= span.to)
                break;
            isEstimate = isEstimate || (share < 1 && period.isAddedUp);
            for (const {stack, length} of period.pieces.filter(piece => piece.stack))
                times.set(stack, (times.get(stack) || 0) + length * share);
        }
        return {times, isEstimate};
    }
}

const lanes = data.lanes.map(info => new Lane(info));
const wholeSpan = {from: 0, to: Math.max(data.length, 1)};
const engineCount = new Set(data.lanes.map(info => info.engine)).size;
const processCount = new Set(data.lanes.map(info => info.pid)).size;

/** @type {(tid: number) => Lane[]} */
const lanesOfThread = tid => lanes.filter(lane => lane.info.tid === tid);

/**
 * The stalled thread's lanes first, and then those along its chain of causes.
 * @param {Pin[]} pins
 */
function lanesOfPins(pins) {
    return [...new Set(pins.flatMap(pin => lanesOfThread(pin.tid)))];
}

/**
 * The pins that tell a highlight's story, without the other threads that only shared its fate.
 * @param {Finding} highlight
 */
function chainOf(highlight) {
    return highlight.pins.filter((pin, i) => i === 0 || pin.role !== 'subject');
}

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
 * How many outer frames two stacks share.
 * @param {number} a
 * @param {number} b
 */
function sharedDepth(a, b) {
    const [left, right] = [pathOf(a), pathOf(b)];
    let depth = Math.min(left.length, right.length);

    while (depth > 0 && left[depth - 1] !== right[depth - 1])
        depth--;
    return depth;
}

/**
 * Puts each of a blend's pieces after those that share most callers with it, so that the blend
 * draws as a small flame graph.
 * @param {Piece[]} pieces
 */
function groupByCallers(pieces) {
    /** @type {Piece[]} */
    const grouped = [];

    for (const piece of pieces) {
        const depths = grouped.map(other => sharedDepth(other.stack, piece.stack));

        grouped.splice(depths.lastIndexOf(Math.max(...depths)) + 1, 0, piece);
    }
    return grouped;
}

/**
 * The boxes of a lane, by depth.
 * @param {Period[]} periods
 */
function makeRows(periods) {
    /** @type {Box[][]} */
    const rows = [];
    let [open, time, addedUpUntil] = [0, periods.length > 0 ? periods[0].from : 0, -1];

    /** @param {number} stack Ends the open frames that it lacks, and begins those that are new. */
    function changeTo(stack) {
        const shared = sharedDepth(open, stack);

        for (let depth = shared; depth < pathOf(open).length; depth++) {
            const box = rows[depth][rows[depth].length - 1];

            box.to = time;
            box.isAddedUp = addedUpUntil > box.from;
        }
        for (let depth = shared; depth < pathOf(stack).length; depth++) {
            const row = rows[depth] || (rows[depth] = []);
            const last = row[row.length - 1];
            const before = last ? last.before + lengthOf(last) : 0;

            row.push({from: time, to: time, stack: pathOf(stack)[depth], before, isAddedUp: false});
        }
        open = stack;
    }

    for (const {pieces, isAddedUp} of periods)
        for (const {stack, length} of groupByCallers(pieces)) {
            changeTo(stack);
            time += length;
            addedUpUntil = isAddedUp ? time : addedUpUntil;
        }
    changeTo(0);
    return rows;
}

/**
 * How much of a span a row's boxes fill.
 * @param {Box[]} row
 * @param {Span} span
 */
function timeInRow(row, span) {
    const [until, since] = [span.to, span.from].map(time => {
        const box = row[Math.min(indexAfter(row, time), row.length - 1)];

        return box.before + clamp(time - box.from, 0, lengthOf(box));
    });

    return until - since;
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
        this.knownRows = this.knownRows || makeRows(this.periods);
        return this.knownRows;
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

/** @type {(pins: Pin[]) => Lane[]} */
const lanesOfPins = pins => [...new Set(pins.flatMap(pin => lanesOfThread(pin.tid)))];

/**
 * The two ends of a highlight's story: the thread that the verdict names, and the cause.
 * @param {Finding} highlight
 */
function endsOf(highlight) {
    return highlight.pins.filter((pin, i) => i === 0 || pin.role === 'cause');
}

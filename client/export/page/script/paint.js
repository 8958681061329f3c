// Draws lanes on canvases. The work goes by the pixels, however many calls lie behind them.

const STRIP_HEIGHT = 16;
const ROW_HEIGHT = 17;
const PIN_ROW_HEIGHT = 19;

/** The same as in the SVG picture. They are light in either scheme, and take dark text. */
const FUNCTION_COLOURS = ['#f9c784', '#a5d6a7', '#90caf9', '#f8b4a6', '#cdb9f0',
    '#f3e083', '#8edbd2', '#f5b5d6', '#a9e4f5', '#b0bef5'];
const STATE_COLOURS = ['running', 'blocked', 'preempted', 'unknown', 'unknown'];

/** @type {Map<string, string>} Cleared when the reader's scheme changes. */
const themeCache = new Map();

/** @param {string} name Of a variable in page.css. */
function theme(name) {
    const value = themeCache.get(name) || getComputedStyle(document.body).getPropertyValue(`--${name}`);

    themeCache.set(name, value);
    return value;
}

/**
 * @param {string} name
 * @param {number} state
 */
function coloursOf(name, state) {
    let hash = 0;

    if (state !== State.running)
        return {fill: theme(STATE_COLOURS[state]), ink: theme(state === State.preempted ? 'box-ink' : 'ink')};
    for (let i = 0; i < name.length; i++)
        hash = (Math.imul(hash, 31) + name.charCodeAt(i)) >>> 0;
    return {fill: FUNCTION_COLOURS[hash % FUNCTION_COLOURS.length], ink: theme('box-ink')};
}

/** A blank canvas that is measured in the page's pixels, and sharp on any screen. */
class Painter {
    /**
     * @param {HTMLCanvasElement} canvas
     * @param {Span} span The time across it.
     */
    constructor(canvas, span) {
        this.span = span;
        this.width = canvas.clientWidth;
        this.height = canvas.clientHeight;
        canvas.width = Math.round(this.width * devicePixelRatio);
        canvas.height = Math.round(this.height * devicePixelRatio);
        this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
        this.context.scale(devicePixelRatio, devicePixelRatio);
        this.context.font = `11px ${theme('mono')}`;
        this.characterWidth = this.context.measureText('0').width;
    }

    /** @param {number} time */
    xOf(time) {
        return clamp((time - this.span.from) / lengthOf(this.span) * this.width, -1, this.width + 1);
    }

    /** @param {number} x */
    column(x) {
        const length = lengthOf(this.span) / this.width;

        return {from: this.span.from + x * length, to: this.span.from + (x + 1) * length};
    }

    /**
     * @param {string} colour
     * @param {[number, number, number, number]} rectangle
     */
    fill(colour, ...rectangle) {
        this.context.fillStyle = colour;
        this.context.fillRect(...rectangle);
    }

    /**
     * In each column, the share of the time that the thread spent in each state.
     * @param {Lane} lane
     * @param {number} top
     */
    strip(lane, top) {
        const order = [State.running, State.preempted, State.blocked, State.unknown, State.gap];

        for (let x = 0; x < this.width; x++) {
            const column = this.column(x);
            let room = STRIP_HEIGHT;

            for (const state of order) {
                const share = lane.timeIn(state, column) / lengthOf(column);
                const height = Math.min(room, Math.max(share * STRIP_HEIGHT, share > 1e-6 ? 1 : 0));

                room -= height;
                if (height > 0)
                    this.fill(theme(STATE_COLOURS[state]), x, top + room, 1, height);
            }
        }
    }

    /**
     * A dashed line under the time whose order is not true.
     * @param {Lane} lane
     * @param {number} y
     */
    addedUp(lane, y) {
        const dash = 4;

        for (let x = 0; x < this.width; x += 2 * dash) {
            const {from} = this.column(x);
            const period = lane.periods[indexAfter(lane.periods, from)];

            if (period && period.isAddedUp && period.from <= from)
                this.fill(theme('faint'), x, y, dash, 1);
        }
    }

    /**
     * @param {Run} run
     * @param {number} top
     */
    box({first, last, stack}, top) {
        const left = this.xOf(first.from);
        const width = Math.max(this.xOf(last.to) - left, 1);
        const covered = last.before + lengthOf(last) - first.before;
        const isSparse = covered < (last.to - first.from) / 2 || lengthOf(this.column(0)) > 2 * covered;
        const {fill, ink} = coloursOf(nameOf(stack), stateOf(stack));
        const room = Math.floor((width - 6) / this.characterWidth);

        this.context.globalAlpha = isSparse ? 0.45 : 1;
        this.fill(fill, left, top, width > 3 ? width - 0.5 : width, ROW_HEIGHT - 1);
        this.context.globalAlpha = 1;
        if (room < 4)
            return;

        const name = nameOf(stack);
        const isWhole = first === last && !first.isAddedUp;
        const label = isWhole ? `${name} ${formatDuration(covered)}` : name;
        this.context.fillStyle = isSparse ? theme('ink') : ink;
        this.context.fillText(
            label.length <= room ? label : name.length <= room ? name : `${name.slice(0, room - 1)}…`,
            Math.max(left, 0) + 4, top + 12, width - 6);
    }

    /**
     * @param {Box[]} row
     * @param {number} top
     */
    row(row, top) {
        for (const run of runsOf(row, this.span, lengthOf(this.column(0))))
            this.box(run, top);
    }

    /**
     * @param {Span} span
     * @param {string} colour
     */
    band(span, colour) {
        this.fill(colour, this.xOf(span.from), 0, this.xOf(span.to) - this.xOf(span.from), this.height);
    }

    /**
     * @param {Span} span
     * @param {string} colour
     */
    edges(span, colour) {
        for (const time of [span.from, span.to])
            this.fill(colour, this.xOf(time) - 0.5, 0, 1, this.height);
    }
}

/**
 * Boxes that are drawn as one, under the name of `stack`.
 * @typedef {{first: Box, last: Box, stack: number}} Run
 */

/**
 * The boxes from `index` on that lie within one pixel, named for the longest of the first few.
 * @param {Box[]} row
 * @param {number} index
 * @param {number} pixel Its length in time.
 */
function takePixel(row, index, pixel) {
    const end = Math.max(indexAfter(row, row[index].from + pixel), index + 1);
    const longest = row.slice(index, Math.min(end, index + 16))
        .reduce((a, b) => lengthOf(b) > lengthOf(a) ? b : a);

    return {end, run: {first: row[index], last: row[end - 1], stack: longest.stack}};
}

/**
 * Narrow neighbours of one name share a run, which gives them room for that name.
 * @param {Box[]} row
 * @param {Span} span
 * @param {number} pixel Its length in time.
 */
function runsOf(row, span, pixel) {
    /** @type {Run[]} */
    const runs = [];
    /** @type {(box: Box) => boolean} */
    const isNarrow = box => lengthOf(box) < 40 * pixel;

    for (let index = indexAfter(row, span.from); index < row.length && row[index].from < span.to;) {
        const {end, run} = takePixel(row, index, pixel);
        const previous = runs[runs.length - 1];

        if (previous && previous.stack === run.stack && run.first.from - previous.last.to < 2 * pixel &&
            isNarrow(previous.last) && isNarrow(run.first))
            previous.last = run.last;
        else
            runs.push(run);
        index = end;
    }
    return runs;
}

// One lane on the page: its name, its pins, a strip of its states and, once opened, its calls.

/** The most rows of a lane that is opened beside others, so that a cause stays in sight. */
const EXCERPT_ROWS = 12;

/** @typedef {{pin: Pin, highlight: Finding, row: number, element: HTMLElement}} PlacedPin */

/** @param {Lane} lane */
function makeLaneName({info}) {
    const engine = engineCount > 1 ? ` · ${info.engine}` : '';
    const button = make('button', 'lane-name',
        make('span', 'strong', info.name), make('span', 'faint', `${info.tid}${engine}`));
    const title = info.title && info.title.startsWith(`${info.name}: `) ?
        info.title.slice(info.name.length + 2) : info.title;
    const process = title || (processCount > 1 && info.process !== info.name && info.process);

    if (process)
        button.append(make('span', 'title faint', process));
    button.title = `${describeThread(info)}, of process ${info.pid}\n${info.engine} engine, ` +
        `${info.timing} times${info.title ? `\n${info.title}` : ''}`;
    return button;
}

/**
 * What stalled lies in one row, and causes in another.
 * @param {Lane} lane
 * @returns {PlacedPin[]}
 */
function makePins(lane) {
    const own = data.highlights.flatMap(highlight =>
        highlight.pins.filter(pin => pin.tid === lane.info.tid).map(pin => ({pin, highlight})));
    const hasSubject = own.some(({pin}) => pin.role === 'subject');

    return own.reverse().map(({pin, highlight}) => ({
        pin,
        highlight,
        row: pin.role !== 'subject' && hasSubject ? 1 : 0,
        element: make('div', `pin ${pin.role}`, make('span', '', describePin(pin, highlight))),
    }));
}

class LaneView {
    /**
     * @param {Lane} lane
     * @param {(lane: Lane, y: number) => Lane[]} lanesUpTo Those from this one to a height.
     */
    constructor(lane, lanesUpTo) {
        this.lane = lane;
        this.isOpen = false;
        this.isDrawn = false;
        this.firstRow = 0;
        this.rowCount = 0;
        this.rowLimit = Infinity;
        this.pins = makePins(lane);
        this.stripTop = 2 + PIN_ROW_HEIGHT * Math.max(0, ...this.pins.map(({row}) => row + 1));
        this.rowsTop = this.stripTop + STRIP_HEIGHT + 4;

        this.name = makeLaneName(lane);
        this.canvas = make('canvas', '');
        this.plot = make('div', 'plot', this.canvas, ...this.pins.map(pin => pin.element));
        this.more = makeButton('', () => this.setOpen(true));
        this.more.className = 'more-rows';
        this.more.tabIndex = -1; /* Closing the lane and opening it does the same. */
        this.element = make('div', 'row lane', this.name, this.plot, this.more);
        this.setOpen(false);

        this.name.addEventListener('click', () => this.setOpen(!this.isOpen));
        this.plot.addEventListener('dblclick', () => view.selection && showAround(view.selection, 0.05));
        addTooltip(this.plot, event => this.find(event).text);
        addGestures(this.plot, {
            tap: event => this.pick(event),
            drag: (start, now) => {
                const [from, to] = [start, now].map(event => timeAt(clamp(placeIn(this.plot, event), 0, 1)))
                    .sort((a, b) => a - b);

                select({from, to}, lanesUpTo(lane, now.clientY));
            },
        });
    }

    /** @param {boolean} isOpen */
    setOpen(isOpen) {
        this.isOpen = isOpen;
        this.firstRow = this.rowCount = 0;
        this.rowLimit = Infinity;
        this.more.hidden = true;
        this.name.setAttribute('aria-expanded', String(isOpen));
        this.fitRows();
        redraw();
    }

    /**
     * Of an open lane that is deep, keeps the deepest rows that fill a quarter of a span.
     * @param {Span} span
     */
    showExcerpt(span) {
        const depth = this.lane.rows.filter(row => timeInRow(row, span) >= lengthOf(span) / 4).length;

        if (this.rowCount <= EXCERPT_ROWS + 2)
            return;
        this.firstRow = Math.max(depth - EXCERPT_ROWS, 0);
        this.rowLimit = EXCERPT_ROWS;
        this.more.hidden = false;
        this.more.textContent = `Levels ${this.firstRow + 1} to ${this.firstRow + EXCERPT_ROWS}. Show all`;
        this.fitRows();
    }

    /** It grows to the deepest call in view, but does not shrink, or moving would make it jump. */
    fitRows() {
        const depth = this.isOpen ? this.lane.rows.filter(row => timeInRow(row, view.span) > 0).length : 0;

        this.rowCount = Math.min(Math.max(this.rowCount, depth - this.firstRow), this.rowLimit);
        this.canvas.style.height = `${this.rowsTop + this.rowCount * ROW_HEIGHT}px`;
    }

    /**
     * What lies under the pointer. A box that is too narrow to hit counts from a pixel away.
     * @param {MouseEvent} event
     * @returns {{text: string, span?: Span, highlight?: Finding}}
     */
    find(event) {
        const y = event.clientY - this.plot.getBoundingClientRect().top;
        const time = timeAt(placeIn(this.plot, event));
        const pixel = lengthOf(view.span) / this.plot.clientWidth;
        const pin = this.pins.find(({element}) =>
            element.contains(document.elementFromPoint(event.clientX, event.clientY)));

        if (pin)
            return {text: `${describePin(pin.pin, pin.highlight)}\n${formatSpan(pin.pin)}`,
                span: pin.pin, highlight: pin.highlight};

        const depth = this.firstRow + Math.floor((y - this.rowsTop) / ROW_HEIGHT);
        const row = y >= this.rowsTop && this.isOpen && this.lane.rows[depth];
        const box = row && [time, time - pixel].map(at => row[indexAfter(row, at)])
            .find((each, i) => each && each.from <= time + i * pixel);
        if (box)
            return {text: this.describeBox(box), span: box};

        const period = y < this.rowsTop && this.lane.periods[indexAfter(this.lane.periods, time)];
        return period && period.from <= time ? {text: this.describePeriod(period), span: period} : {text: ''};
    }

    /** @param {Box} box */
    describeBox(box) {
        const isSampled = this.lane.info.timing === 'sampled' && stateOf(box.stack) === State.running;
        const remark = box.isAddedUp ? '\nadded up, so it may be many calls' :
            isSampled ? '\nestimated from samples, so it may be several calls' : '';

        return `${nameOf(box.stack)}\n${formatSpan(box)}${remark}`;
    }

    /** @param {Period} period */
    describePeriod(period) {
        const {stack} = period.pieces.reduce((a, b) => b.length > a.length ? b : a);
        const path = pathOf(stack).slice(-6).reverse().map(nameOf).join(' < ') || 'no stack was recorded';

        return `${period.pieces.length > 1 ? 'mostly ' : ''}${path}\n${formatSpan(period)}`;
    }

    /** @param {MouseEvent} event */
    pick(event) {
        const {text, span, highlight} = this.find(event);

        view.highlight = highlight || view.highlight;
        byId('detail').textContent = text.replace(/\n/g, ', ');
        select(span, [this.lane]);
    }

    /** A label that does not fit in its pin goes beside it, for the current highlight alone. */
    placePins() {
        const width = this.plot.clientWidth;

        for (const {pin, highlight, row, element} of this.pins) {
            const [left, right] = [pin.from, pin.to].map(time => clamp(placeOf(time), 0, 1) * width);
            const needed = 7 * (element.textContent || '').length;
            const isOutside = highlight === view.highlight && right - left < Math.min(needed, width / 3);

            element.hidden = pin.to < view.span.from || pin.from > view.span.to;
            element.style.left = `${100 * Math.min(left, width - 4) / width}%`;
            element.style.width = `${100 * (right - left) / width}%`;
            element.style.top = `${2 + row * PIN_ROW_HEIGHT}px`;
            element.classList.toggle('label-after', isOutside && width - right >= left);
            element.classList.toggle('label-before', isOutside && width - right < left);
        }
    }

    draw() {
        this.fitRows();
        this.placePins();

        const painter = new Painter(this.canvas, view.span);
        const selection = view.lanes.includes(this.lane) && view.selection;
        if (selection)
            painter.band(selection, theme('selected'));
        painter.strip(this.lane, this.stripTop);
        painter.addedUp(this.lane, this.stripTop + STRIP_HEIGHT + 1);
        for (let i = 0; i < this.rowCount; i++)
            painter.row(this.lane.rows[this.firstRow + i], this.rowsTop + i * ROW_HEIGHT);
        if (view.highlight)
            painter.edges(view.highlight, theme('subject'));
        if (selection)
            painter.edges(selection, theme('accent'));
    }
}

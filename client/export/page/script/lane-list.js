// The lanes in their order, which of them show, and the keys that work on them.

/** The first highlight's threads come first, and idle ones last. */
function sortLanes() {
    const [lead] = data.highlights;
    const marked = lead ? lanesOfPins([...endsOf(lead), ...lead.pins]) : [];
    const rest = lanes.filter(lane => !marked.includes(lane))
        .sort((a, b) => Number(a.info.idle) - Number(b.info.idle) || a.info.pid - b.info.pid);

    return [...marked, ...rest];
}

class LaneList {
    constructor() {
        this.element = byId('lanes');
        this.filter = /** @type {HTMLInputElement} */ (byId('thread-filter'));
        this.showsIdle = lanes.every(lane => lane.info.idle);
        /** @type {LaneView[]} */
        this.views = sortLanes().map(lane => new LaneView(lane, (start, y) => this.lanesUpTo(start, y)));
        this.more = makeButton('', () => {
            this.showsIdle = !this.showsIdle;
            this.applyFilter();
        });
        this.more.id = 'more-lanes';
        this.element.append(...this.views.map(each => each.element), this.more);

        this.filter.addEventListener('input', () => this.applyFilter());
        this.element.addEventListener('keydown', event => this.onKey(event));
        this.element.addEventListener('focusin', event => this.moveTabStop(event.target));
        this.element.addEventListener('scroll', () => this.draw(false));
        viewListeners.push(() => this.draw(true));
        revealListeners.push(wanted => this.reveal(wanted));
        this.applyFilter();
    }

    get shown() {
        return this.views.filter(each => !each.element.hidden);
    }

    /**
     * Only lanes in or near sight are drawn. The others give their canvas's memory back.
     * @param {boolean} hasViewChanged If not, those that are drawn already can stay.
     */
    draw(hasViewChanged) {
        const {top} = this.element.getBoundingClientRect();
        const near = new Set(this.shown.filter(each => {
            const place = each.element.getBoundingClientRect();

            return place.bottom > top - 100 && place.top < top + Math.max(innerHeight, 1000);
        }));

        for (const each of this.views) {
            if (near.has(each) && (hasViewChanged || !each.isDrawn))
                each.draw();
            else if (!near.has(each) && each.isDrawn)
                each.canvas.width = 0;
            each.isDrawn = near.has(each);
        }
    }

    applyFilter() {
        const wanted = this.filter.value.trim().toLowerCase();
        /** @type {(each: LaneView) => boolean} */
        const isIdle = each => each.lane.info.idle && each.pins.length === 0;
        const idleCount = this.views.filter(isIdle).length;

        for (const each of this.views) {
            const {name, tid, pid, process, title} = each.lane.info;

            each.element.hidden = wanted ? ![name, tid, pid, process, title].join(' ').toLowerCase().includes(wanted) :
                isIdle(each) && !this.showsIdle;
        }
        this.more.hidden = wanted !== '' || idleCount === 0;
        this.more.textContent = `${this.showsIdle ? 'Hide' : 'Show'} ${countOf(idleCount, 'idle thread')}`;
        this.moveTabStop(this.shown.length > 0 ? this.shown[0].name : null);
        redraw();
    }

    /** @param {Lane[]} wanted */
    reveal(wanted) {
        const views = this.views.filter(each => wanted.includes(each.lane));

        if (views.some(each => each.element.hidden)) {
            this.filter.value = '';
            this.showsIdle = this.showsIdle || wanted.some(lane => lane.info.idle);
            this.applyFilter();
        }
        this.views.filter(each => each.isOpen).forEach(each => each.setOpen(false));
        views.forEach(each => each.setOpen(true));
        if (views.length > 1)
            views.forEach(each => each.showExcerpt(view.selection || view.span));
        if (views.length > 0)
            this.element.scrollTop += views[0].element.getBoundingClientRect().top -
                byId('axis').getBoundingClientRect().bottom;
    }

    /**
     * @param {Lane} start
     * @param {number} y
     */
    lanesUpTo(start, y) {
        const {shown} = this;
        const first = shown.findIndex(each => each.lane === start);
        const above = shown.filter(each => each.element.getBoundingClientRect().top <= y).length;
        const last = Math.max(above - 1, 0);

        return shown.slice(Math.min(first, last), Math.max(first, last) + 1).map(each => each.lane);
    }

    /**
     * Tab stops at one name only, so that it need not pass hundreds.
     * @param {EventTarget | null} target
     */
    moveTabStop(target) {
        if (this.views.some(each => each.name === target))
            for (const {name} of this.views)
                name.tabIndex = name === target ? 0 : -1;
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        const {shown} = this;
        const index = shown.findIndex(each => each.name === event.target);
        /** @type {(step: number) => void} */
        const move = step => shown[clamp(index + step, 0, shown.length - 1)].name.focus();
        /** @type {Record<string, () => void>} */
        const actions = {
            'ArrowUp': () => move(-1),
            'ArrowDown': () => move(1),
            'ArrowLeft': () => pan(-0.2),
            'ArrowRight': () => pan(0.2),
            '+': () => zoom(2, 0.5),
            '=': () => zoom(2, 0.5),
            '-': () => zoom(0.5, 0.5),
            '0': () => showSpan(wholeSpan),
            's': () => select(view.span, [shown[index].lane]),
            'z': () => showAround(view.selection || view.span, 0.05),
            'Escape': () => select(undefined, lanes),
        };

        if (index < 0 || !actions[event.key] || event.ctrlKey || event.metaKey || event.altKey)
            return;
        actions[event.key]();
        event.preventDefault();
    }
}

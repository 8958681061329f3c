// The flame graph of the selection. Each box is a button, with its callees below it.

const FLAME_ROW_HEIGHT = 20;
const NARROWEST_FLAME_BOX = 2;

/** Adding up can take a while, so it waits until a drag or a zoom pauses for this many ms. */
const FLAME_DELAY = 60;

/** @typedef {{node: FlameNode, depth: number, element: HTMLElement}} FlameBox */

class FlameGraph {
    constructor() {
        this.element = byId('flame-boxes');
        this.threads = selectById('flame-threads');
        this.time = selectById('flame-time');
        this.root = new FlameNode('', State.running);
        /** @type {FlameBox[]} */
        this.boxes = [];
        /** @type {unknown[]} What the graph was last made from. */
        this.inputs = [];
        this.timer = 0;
        this.width = 0;

        this.threads.append(new Option('All threads'), new Option('Some threads'),
            ...lanes.map(({info}) => new Option(describeThread(info) + (engineCount > 1 ? ` · ${info.engine}` : ''))));
        this.threads.addEventListener('change', () =>
            select(view.selection, this.threads.selectedIndex > 1 ? [lanes[this.threads.selectedIndex - 2]] : lanes));
        this.time.hidden = !data.offCpuKnown;
        this.time.addEventListener('change', redraw);
        byId('clear-selection').addEventListener('click', () => select(undefined, lanes));
        this.element.addEventListener('keydown', event => this.onKey(event));
        addTooltip(this.element, event => this.describe(this.boxOf(event)));

        byId('flame').hidden = false;
        viewListeners.push(() => {
            clearTimeout(this.timer);
            this.timer = setTimeout(() => this.update(), FLAME_DELAY);
        });
    }

    /** @param {Event} event */
    boxOf(event) {
        return this.boxes.find(box => box.element === event.target);
    }

    /** @param {FlameBox} [box] */
    describe(box) {
        if (!box)
            return '';

        const {name, time, callees} = box.node;
        const own = [...callees.values()].reduce((rest, callee) => rest - callee.time, time);
        return `${name}\n${formatDuration(time)}, ${(100 * time / this.root.time).toFixed(1)}% of the graph` +
            (callees.size > 0 && own >= 1 ? `\n${formatDuration(own)} in itself` : '');
    }

    showChoices() {
        const isOfSome = view.lanes.length > 1 && view.lanes.length < lanes.length;

        this.threads.options[1].hidden = this.threads.options[1].disabled = !isOfSome;
        this.threads.selectedIndex = isOfSome ? 1 : view.lanes.length > 1 ? 0 : lanes.indexOf(view.lanes[0]) + 2;
        byId('clear-selection').toggleAttribute('disabled', !view.selection && view.lanes.length === lanes.length);
    }

    update() {
        const span = view.selection || view.span;
        const inputs = [span, view.lanes, this.time.value, this.element.clientWidth, theme('ink')];

        if (inputs.every((input, i) => input === this.inputs[i]))
            return;
        this.inputs = inputs;
        this.showChoices();

        const {root, engine, isEstimate, isSampled} = addUpFlame(view.lanes, span, COUNTED_STATES[this.time.value]);
        byId('flame-caption').textContent = [
            `${view.selection ? 'The selection' : 'The time in view'}: ${formatSpan(span)}.`,
            root.time === 0 ? 'It has no time of this kind.' : '',
            engineCount > 1 ? `As the ${engine} engine saw it.` : '',
            isSampled ? 'CPU time is estimated from samples.' : '',
            isEstimate ? 'It cuts through time that is added up, and has an even share of that.' : '',
        ].filter(Boolean).join(' ');
        byId('flame-detail').textContent = '';
        this.root = root;
        this.layOut(root);
    }

    /**
     * @param {FlameNode} node
     * @param {number} depth
     * @param {Span} extent From 0 to 1 across the graph.
     */
    addBox(node, depth, extent) {
        const {fill, ink} =
            node.isFunction ? coloursOf(node.name, node.state) : {fill: theme('hover'), ink: theme('ink')};
        const label = `${node.name}${node.isFunction ? '' : ':'} ${formatDuration(node.time)}`;
        const element = makeButton(label, () => this.zoomTo(node));

        element.tabIndex = -1;
        Object.assign(element.style, {
            left: `${100 * extent.from}%`,
            width: `${100 * lengthOf(extent)}%`,
            top: `${depth * FLAME_ROW_HEIGHT}px`,
            height: `${FLAME_ROW_HEIGHT}px`,
            background: fill,
            color: lengthOf(extent) * this.width < 24 ? 'transparent' : ink,
        });
        this.boxes.push({node, depth, element});
        return element;
    }

    /**
     * @param {FlameNode} node
     * @param {number} depth
     * @param {Span} extent
     */
    addSubtree(node, depth, extent) {
        let {from} = extent;

        this.addBox(node, depth, extent);
        for (const callee of [...node.callees.values()].sort((a, b) => b.time - a.time)) {
            const to = from + lengthOf(extent) * callee.time / node.time;

            if ((to - from) * this.width >= NARROWEST_FLAME_BOX)
                this.addSubtree(callee, depth + 1, {from, to});
            from = to;
        }
    }

    /** @param {FlameNode} top It gets the whole width, below its callers. */
    layOut(top) {
        /** @type {FlameNode[]} */
        const callers = [];

        for (let node = top.caller; node; node = node.caller)
            callers.unshift(node);
        this.width = this.element.clientWidth;
        this.boxes = [];
        callers.forEach((node, depth) => this.addBox(node, depth, {from: 0, to: 1}).classList.add('caller'));
        if (top.time > 0) {
            this.addSubtree(top, callers.length, {from: 0, to: 1});
            this.boxes[callers.length].element.tabIndex = 0;
        }
        this.element.replaceChildren(...this.boxes.map(box => box.element));
        this.element.style.height = `${Math.max(0, ...this.boxes.map(box => box.depth + 1)) * FLAME_ROW_HEIGHT}px`;
    }

    /** @param {FlameNode} node */
    zoomTo(node) {
        this.layOut(node);
        this.focus(this.boxes.find(box => box.node === node));
    }

    /** @param {FlameBox} [box] */
    focus(box) {
        if (!box)
            return;
        for (const {element} of this.boxes)
            element.tabIndex = element === box.element ? 0 : -1;
        box.element.focus();
        byId('flame-detail').textContent = this.describe(box).replace(/\n/g, ', ');
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        const box = this.boxOf(event);
        if (!box || event.ctrlKey || event.metaKey || event.altKey)
            return;

        const row = this.boxes.filter(each => each.depth === box.depth);
        /** @type {Record<string, FlameBox | undefined>} */
        const neighbours = {
            ArrowUp: this.boxes.find(each => each.node === box.node.caller),
            ArrowDown: this.boxes.find(each => each.node.caller === box.node),
            ArrowLeft: row[row.indexOf(box) - 1],
            ArrowRight: row[row.indexOf(box) + 1],
        };

        if (event.key === 'Escape')
            this.zoomTo(this.root);
        else if (event.key in neighbours)
            this.focus(neighbours[event.key]);
        else
            return;
        event.preventDefault();
    }
}

// What lies around the lanes: the buttons, the overview of the whole trace, and the axis.

/** @param {number} least */
function tickStep(least) {
    const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
    const clockSteps = [15, 30, 60, 120, 300, 600, 1800, 3600].map(seconds => seconds * SECOND);

    return (data.hasClock && least > 10 * SECOND && clockSteps.find(step => step >= least)) ||
        [power, 2 * power, 5 * power].find(step => step >= least) || 10 * power;
}

function drawAxis() {
    const axis = byId('axis');
    const perPixel = lengthOf(view.span) / axis.clientWidth;
    const labelPixels = 7 * formatMoment(view.span.to, 100 * perPixel).length + 20;
    const step = tickStep(perPixel * Math.max(labelPixels, 80));
    const origin = data.originTimeOfDayNs || 0;

    axis.replaceChildren();
    for (let time = Math.ceil((origin + view.span.from) / step) * step - origin; time < view.span.to; time += step) {
        const text = formatMoment(time, step);
        const label = make('span', '', view.span.to - time > 7 * text.length * perPixel ? text : '\u00a0');

        label.style.left = `${100 * placeOf(time)}%`;
        axis.append(label);
    }
    byId('view-length').textContent =
        `${formatDuration(lengthOf(view.span))} in view${data.originTimeOfDayNs === undefined ? '' : ', UTC'}`;
}

/**
 * @param {HTMLElement} element In the overview.
 * @param {Span} span
 */
function placeInOverview(element, span) {
    element.style.left = `min(${100 * span.from / wholeSpan.to}%, 100% - 4px)`;
    element.style.width = `${100 * lengthOf(span) / wholeSpan.to}%`;
}

/** Engines see the same time, so in each column only the one that saw most counts. */
function drawOverview() {
    const painter = new Painter(/** @type {HTMLCanvasElement} */ (byId('overview').firstElementChild), wholeSpan);
    const loads = Array.from({length: painter.width}, (_, x) => {
        /** @type {Map<string, number>} */
        const byEngine = new Map();
        const column = painter.column(x);

        for (const lane of lanes)
            byEngine.set(lane.info.engine, (byEngine.get(lane.info.engine) || 0) + lane.timeIn(State.running, column));
        return Math.max(0, ...byEngine.values());
    });
    const scale = (painter.height - 8) / Math.max(...loads, 1e-9);

    painter.context.globalAlpha = 0.6;
    loads.forEach((load, x) => painter.fill(theme('running'), x, painter.height, 1, -load * scale));
}

function setUpOverview() {
    const overview = byId('overview');
    /** @param {PointerEvent} event */
    const centre = event => pan(placeOf(placeIn(overview, event) * wholeSpan.to) - 0.5);

    for (const highlight of data.highlights) {
        const tick = make('div', 'tick');

        placeInOverview(tick, highlight);
        overview.append(tick);
    }
    if (data.alertStart !== undefined) {
        const flag = make('div', 'alert-start', 'alert');
        const place = 100 * data.alertStart / wholeSpan.to;

        flag.classList.toggle('leftwards', place > 50);
        flag.style.left = `${place}%`;
        overview.append(flag);
    }
    overview.addEventListener('pointerdown', event => {
        overview.setPointerCapture(event.pointerId);
        centre(event);
    });
    overview.addEventListener('pointermove', event => overview.hasPointerCapture(event.pointerId) && centre(event));
    byId('length').textContent = `${formatDuration(data.length)} in all`;
    viewListeners.push(() => placeInOverview(byId('in-view'), view.span));
}

function setUpButtons() {
    /** The buttons keep the selection in sight, if it is. */
    const pivot = () => view.selection && overlapOf(view.selection, view.span) > 0 ?
        clamp(placeOf((view.selection.from + view.selection.to) / 2), 0, 1) : 0.5;

    byId('zoom-in').addEventListener('click', () => zoom(2, pivot()));
    byId('zoom-out').addEventListener('click', () => zoom(0.5, pivot()));
    byId('zoom-all').addEventListener('click', () => showSpan(wholeSpan));
    byId('zoom-selection').addEventListener('click', () => showAround(view.selection || view.span, 0.05));
    viewListeners.push(() => byId('zoom-selection').toggleAttribute('disabled', !view.selection));
}

/** Once the view has moved on, it goes back to its prompt, so that the same one can be chosen again. */
function setUpHighlightChoice() {
    const choice = selectById('highlights');
    let chosenSpan = view.span;

    choice.hidden = data.highlights.length === 0;
    choice.append(new Option('Go to…'), ...data.highlights.map(each => new Option(describeHighlight(each))));
    choice.options[0].disabled = true;
    choice.addEventListener('change', () => goToHighlight(data.highlights[choice.selectedIndex - 1]));
    revealListeners.push(() => {
        chosenSpan = view.span;
        choice.selectedIndex = view.highlight ? data.highlights.indexOf(view.highlight) + 1 : 0;
    });
    viewListeners.push(() => {
        if (view.span !== chosenSpan)
            choice.selectedIndex = 0;
    });
}

function setUpTimeline() {
    const list = new LaneList();
    const repaint = () => {
        themeCache.clear();
        /* The lanes may have a scroll bar, which the overview must match. */
        byId('overview').style.marginRight = `${list.element.offsetWidth - list.element.clientWidth}px`;
        drawOverview();
        redraw();
    };

    byId('timeline').hidden = false;
    setUpButtons();
    setUpHighlightChoice();
    setUpOverview();
    addGestures(byId('axis'), {});
    viewListeners.push(drawAxis);
    new ResizeObserver(repaint).observe(byId('axis'));
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', repaint);
    return list;
}

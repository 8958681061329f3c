// What the reader is looking at. Whatever changes it calls a function here, and whatever draws it
// listens, so the timeline, the flame graph and the tables need not know each other.

const NARROWEST_VIEW = 10;

const view = {
    /** @type {Span} The time on the timeline. */
    span: wholeSpan,
    /** @type {Span | undefined} The flame graph's time. Without one, that is `span`. */
    selection: undefined,
    /** @type {Lane[]} The flame graph's threads. */
    lanes,
    /** @type {Finding | undefined} The latest that was gone to. */
    highlight: undefined,
};

/** @type {Array<() => void>} */
const viewListeners = [];
/** @type {Array<(wanted: Lane[]) => void>} They open lanes, and bring them into sight. */
const revealListeners = [];
let isRedrawDue = false;

/** Tells the listeners, once for each frame at most. */
function redraw() {
    if (isRedrawDue)
        return;

    isRedrawDue = true;
    requestAnimationFrame(() => {
        isRedrawDue = false;
        viewListeners.forEach(listener => listener());
    });
}

/**
 * Shows as much of this as lies in the trace, and keeps its length if it can.
 * @param {Span} span
 */
function showSpan(span) {
    const length = Math.min(Math.max(lengthOf(span), NARROWEST_VIEW), wholeSpan.to);
    const from = clamp(span.from, 0, wholeSpan.to - length);

    view.span = {from, to: from + length};
    redraw();
}

/**
 * @param {Span} span
 * @param {number} margin On each side, as a share of its length.
 */
function showAround(span, margin) {
    showSpan({from: span.from - margin * lengthOf(span), to: span.to + margin * lengthOf(span)});
}

/** @type {(place: number) => number} From 0 at the view's left edge and 1 at its right. */
const timeAt = place => view.span.from + place * lengthOf(view.span);

/** @type {(time: number) => number} */
const placeOf = time => (time - view.span.from) / lengthOf(view.span);

/**
 * @param {number} factor Above 1 zooms in.
 * @param {number} place The time there stays there.
 */
function zoom(factor, place) {
    const length = Math.max(lengthOf(view.span) / factor, NARROWEST_VIEW);
    const from = timeAt(place) - place * length;

    showSpan({from, to: from + length});
}

/** @param {number} share Of the view, by which it moves to later times. */
function pan(share) {
    showSpan({from: timeAt(share), to: timeAt(1 + share)});
}

/**
 * @param {Span | undefined} span
 * @param {Lane[]} chosen
 */
function select(span, chosen) {
    view.selection = span && lengthOf(span) > 0 ? {from: span.from, to: span.to} : undefined;
    view.lanes = chosen.length > 0 ? chosen : lanes;
    redraw();
}

/**
 * Selects a time of some threads, and shows it with what came before and after.
 * @param {Span} span
 * @param {Lane[]} chosen
 * @param {Finding} [highlight]
 */
function goTo(span, chosen, highlight) {
    const momentMargin = Math.min(10e6, wholeSpan.to / 20);

    if (lengthOf(span) > 0)
        showAround(span, 0.3);
    else
        showSpan({from: span.from - momentMargin, to: span.to + momentMargin});
    view.highlight = highlight;
    select(span, chosen);
    revealListeners.forEach(listener => listener(chosen));
}

/** @param {Finding} highlight */
function goToHighlight(highlight) {
    goTo(highlight, lanesOfPins(endsOf(highlight)), highlight);
}

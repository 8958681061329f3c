// Turns a mouse, a pen and fingers on part of the timeline into moves, zooms, drags and taps.

const DRAG_PIXELS = 5;

/**
 * From 0 at an element's left edge to 1 at its right.
 * @param {HTMLElement} element
 * @param {{clientX: number}} point
 */
function placeIn(element, point) {
    const {left, width} = element.getBoundingClientRect();

    return (point.clientX - left) / width;
}

/**
 * The wheel alone is left to scroll the page. A pinch on a touchpad arrives as Ctrl and the wheel.
 * @param {HTMLElement} element
 * @param {WheelEvent} event
 */
function followWheel(element, event) {
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;

    if (event.ctrlKey || event.metaKey)
        zoom(Math.exp(-clamp(event.deltaY * pixels, -50, 50) / 100), placeIn(element, event));
    else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY))
        pan((event.deltaX || event.deltaY) * pixels / element.clientWidth);
    else
        return;
    event.preventDefault();
}

/**
 * Keeps the time under each of one or two pointers there.
 * @param {HTMLElement} element
 * @param {PointerEvent} before
 * @param {PointerEvent} after
 * @param {PointerEvent} [other]
 */
function followPointers(element, before, after, other) {
    /** @type {(point: PointerEvent) => number} */
    const spread = point => other ? Math.max(Math.abs(point.clientX - other.clientX), 20) : 1;

    if (other)
        zoom(spread(after) / spread(before), placeIn(element, other));
    else
        pan((before.clientX - after.clientX) / element.clientWidth);
}

/**
 * Fingers always move and zoom the view. So does a mouse, unless there is a `drag` for it.
 * @param {HTMLElement} element As wide as the view.
 * @param {{tap?: (event: PointerEvent) => void,
 *          drag?: (start: PointerEvent, now: PointerEvent) => void}} actions
 */
function addGestures(element, {tap, drag}) {
    /** @type {Map<number, {start: PointerEvent, latest: PointerEvent}>} */
    const pointers = new Map();
    let hasMoved = false;

    element.addEventListener('wheel', event => followWheel(element, event), {passive: false});
    element.addEventListener('pointerdown', event => {
        if (event.button !== 0)
            return;
        hasMoved = pointers.size > 0;
        pointers.set(event.pointerId, {start: event, latest: event});
        element.setPointerCapture(event.pointerId);
    });
    element.addEventListener('pointermove', event => {
        const pointer = pointers.get(event.pointerId);
        const other = [...pointers.values()].find(each => each !== pointer);

        if (!pointer || (!hasMoved && Math.abs(event.clientX - pointer.start.clientX) < DRAG_PIXELS))
            return;
        hasMoved = true;
        if (drag && event.pointerType !== 'touch')
            drag(pointer.start, event);
        else
            followPointers(element, pointer.latest, event, other && other.latest);
        pointer.latest = event;
    });
    element.addEventListener('pointerup', event => {
        if (pointers.delete(event.pointerId) && !hasMoved && tap)
            tap(event);
    });
    element.addEventListener('pointercancel', event => pointers.delete(event.pointerId));
}

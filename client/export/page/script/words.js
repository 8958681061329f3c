// Times, counts and threads in words.

const SECOND = 1e9;
const DAY = 86400 * SECOND;

/** @type {Array<[number, string]>} */
const TIME_UNITS =
    [[3600 * SECOND, 'h'], [60 * SECOND, 'min'], [SECOND, 's'], [1e6, 'ms'], [1e3, 'µs']];

/** @type {(count: number) => string} */
const formatCount = count => Math.round(count).toLocaleString('en');

/** @type {(count: number, noun: string) => string} */
const countOf = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;

/** @param {number} time */
function formatDuration(time) {
    const [size, unit] = TIME_UNITS.find(([least]) => time >= least * 0.9995) || [1, 'ns'];

    if (!data.hasClock)
        return countOf(Math.round(time), 'event');
    return `${Number((time / size).toPrecision(3))} ${unit}`;
}

/**
 * The time of day in UTC if that is known, or else the time since the start.
 * @param {number} time
 * @param {number} step Digits that are finer than this are left out.
 */
function formatMoment(time, step) {
    const decimals = clamp(Math.ceil(Math.log10(SECOND / step) - 1e-9), 0, 9);

    if (!data.hasClock)
        return formatCount(time);
    if (data.originTimeOfDayNs === undefined) {
        const [size, unit] = TIME_UNITS.slice(2).find(([least]) => data.length >= least) || [1, 'ns'];

        return `${(time / size).toFixed(Math.max(0, decimals - Math.round(Math.log10(SECOND / size))))} ${unit}`;
    }

    const ofDay = Math.round(data.originTimeOfDayNs + time) % DAY;
    const clock = new Date(Math.floor(ofDay / SECOND) * 1000).toISOString().slice(11, 19);
    const fraction = String(ofDay % SECOND).padStart(9, '0').slice(0, decimals);
    return fraction ? `${clock}.${fraction}` : clock;
}

/** @type {(span: Span) => string} */
const formatStart = span => formatMoment(span.from, Math.min(lengthOf(span) || 1e6, 1e6));

/** @type {(span: Span) => string} */
const formatSpan = span => `${formatDuration(lengthOf(span))} from ${formatStart(span)}`;

/** @param {LaneData} info */
function nameThread({name, process}) {
    return processCount > 1 && process && process !== name ? `${process}/${name}` : name;
}

/** @type {(info: LaneData) => string} */
const describeThread = info => `${nameThread(info)} ${info.tid}`;

/** @param {Finding} highlight */
function describeHighlight(highlight) {
    const [lane] = lanesOfThread(highlight.pins[0].tid);
    const length = lengthOf(highlight) > 0 ? ` of ${formatDuration(highlight.pins[0].durationNs)}` : '';
    const kind = highlight.kind[0].toUpperCase() + highlight.kind.slice(1);

    return `${kind}${length} at ${formatStart(highlight)}${lane ? `, ${lane.info.name}` : ''}`;
}

/**
 * @param {Pin} pin
 * @param {Finding} highlight
 */
function describePin(pin, highlight) {
    const duration = pin.durationNs > 0 ? ` ${formatDuration(pin.durationNs)}` : '';

    if (pin.role === 'subject')
        return `${highlight.kind}${duration}`;
    return `${pin.role === 'cause' ? 'cause' : 'in turn'}: ${pin.state}${duration}` +
        (pin.place ? ` in ${pin.place}` : '');
}

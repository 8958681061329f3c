// The report's tables. A heading sorts by its column, and a time leads to its place on the timeline.

/** As in page.css. */
const SHORT_TABLE_ROWS = 10;

/**
 * A column has numbers, or else it is the one with words. A narrow screen drops an optional one.
 * @template Row
 * @typedef {{heading: string, value?: (row: Row) => number, show: (row: Row) => Array<Node | string>,
 *            isOptional?: boolean}} Column
 */

/**
 * @template Row
 * @param {string} heading
 * @param {(row: Row) => number | undefined} valueOf
 * @param {(value: number) => string} format
 * @param {boolean} [isOptional]
 * @returns {Column<Row>}
 */
function numberColumn(heading, valueOf, format, isOptional) {
    /** @type {(row: Row) => number} */
    const value = row => valueOf(row) || 0;

    return {heading, value, show: row => [value(row) ? format(value(row)) : '–'], isOptional};
}

/**
 * @template Row
 * @param {(row: Row) => Span} spanOf
 * @param {(row: Row) => void} go
 * @returns {Column<Row>}
 */
function momentColumn(spanOf, go) {
    return {
        heading: 'At',
        value: row => spanOf(row).from,
        show: row => [makeButton(formatStart(spanOf(row)), () => {
            go(row);
            byId('timeline').scrollIntoView();
        })],
    };
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Array<Column<Row>>} columns
 */
function makeTable(rows, columns) {
    /** @type {(column: Column<Row>) => string} */
    const classOf = column => !column.value ? 'words' : column.isOptional ? 'optional' : '';
    const body = make('tbody', '');
    /** @type {(sorted: Row[]) => void} */
    const fill = sorted => body.replaceChildren(...sorted.map(row =>
        make('tr', '', ...columns.map(column => make('td', classOf(column), ...column.show(row))))));

    const headings = columns.map(column => {
        const {heading, value} = column;
        const cell = make('th', classOf(column), !value ? heading : makeButton(heading, () => {
            const sign = cell.getAttribute('aria-sort') === 'descending' ? -1 : 1;

            headings.forEach(each => each.removeAttribute('aria-sort'));
            cell.setAttribute('aria-sort', sign > 0 ? 'descending' : 'ascending');
            fill([...rows].sort((a, b) => sign * (value(b) - value(a))));
        }));
        return cell;
    });

    fill(rows);
    return make('table', '', make('thead', '', make('tr', '', ...headings)), body);
}

/**
 * @template Row
 * @param {string} heading
 * @param {Row[]} rows
 * @param {Array<Column<Row>>} columns Those of numbers that are all 0 are left out.
 */
function addTable(heading, rows, columns) {
    const telling = columns.filter(({value}) => !value || rows.some(row => value(row) !== 0));
    const table = make('div', 'scroller short', makeTable(rows, telling));
    const section = make('section', '', make('h2', '', heading), table);
    const more = makeButton(`Show ${rows.length} rows`, () => {
        more.textContent = `Show ${table.classList.toggle('short') ? rows.length : SHORT_TABLE_ROWS} rows`;
    });

    more.className = 'more';
    if (rows.length > SHORT_TABLE_ROWS)
        section.append(more);
    byId('tables').append(section);
    return section;
}

/**
 * Engines see the same time in different ways, so each gets a table of its own.
 * @param {string} heading
 * @param {ReportTable} table
 * @param {Array<Column<ReportRow>>} columns
 */
function addReportTable(heading, {rows, leftOut}, columns) {
    const engines = [...new Set(rows.map(row => row.engine))];
    const sections = engines.map(engine => addTable(
        engine && engineCount > 1 ? `${heading}, as the ${engine} engine saw them` : heading,
        rows.filter(row => row.engine === engine), columns));

    if (leftOut > 0)
        sections[sections.length - 1].append(
            make('p', 'faint', `ptctl report --json has ${countOf(leftOut, 'further row')}.`));
}

/** @param {ReportRow} row */
function showFunction({name, file, line}) {
    return [name, make('span', 'faint', file ? ` ${file}:${line}` : '')];
}

/** @param {ReportRow} row */
function showStack({stack}) {
    const [innermost, ...callers] = [...stack].reverse();

    return [innermost || '', make('span', 'faint', callers.map(name => ` < ${name}`).join(''))];
}

/** @param {ReportRow} row */
function showWait(row) {
    const facts = [row.state, row.syscall, row.object && `on ${row.object}`].filter(Boolean).join(' ');

    return [make('span', 'strong', `${facts} `), ...showStack(row)];
}

/** @param {number} tid */
function showThread(tid) {
    const [lane] = lanesOfThread(tid);

    return make('span', 'strong', `${lane ? describeThread(lane.info) : `thread ${tid}`} `);
}

/** @param {TablesData} tables */
function addReportTables(tables) {
    /** @typedef {(row: ReportRow) => number | undefined} Figure */
    /** @type {(heading: string, of: Figure, isOptional?: boolean) => Column<ReportRow>} */
    const time = (heading, of, isOptional) => numberColumn(heading, of, formatDuration, isOptional);
    /** @type {typeof time} */
    const count = (heading, of, isOptional) => numberColumn(heading, of, formatCount, isOptional);
    /** @type {(row: ReportRow) => Span} */
    const spanOf = row => ({
        from: Math.max(row.startNs - data.originNs, 0),
        to: Math.max(row.startNs - data.originNs + row.durationNs, 0),
    });
    const moment = momentColumn(spanOf, row => goTo(spanOf(row), lanesOfThread(row.tid)));

    addReportTable('Functions', tables.functions, [
        time('Self', row => row.selfNs),
        time(data.offCpuKnown ? 'On CPU' : 'Total', row => row.totalNs - row.offCpuNs - row.unknownNs),
        time('Off CPU', row => row.offCpuNs),
        count('Samples', row => row.samples),
        count('Calls', row => row.calls),
        time('p50', row => row.p50Ns, true),
        time('p99', row => row.p99Ns, true),
        time('Max', row => row.calls && row.maxNs, true),
        {heading: 'Function', show: showFunction},
    ]);
    addReportTable('Slowest calls', tables.slowest, [
        time('Lasted', row => row.durationNs),
        time('Off CPU', row => row.offCpuNs),
        moment,
        {heading: 'Thread and stack', show: row => [showThread(row.tid), ...showStack(row)]},
    ]);
    addReportTable('Waits', tables.waits, [
        time('Off CPU', row => row.totalNs),
        count('Waits', row => row.count),
        count('Threads', row => row.threads),
        {heading: 'Where', show: showWait},
    ]);

    /* Samples show every wait, but other engines only those since their rings last wrapped. */
    if (lanes.some(lane => lane.info.timing === 'sampled'))
        return;
    addReportTable('Long waits', tables.longWaits, [
        time('Lasted', row => row.durationNs),
        moment,
        {heading: 'Who and where', show: row => [showThread(row.tid), ...showWait(row)]},
    ]);
}

/** It comes last, as the verdict says. */
function addStallTable() {
    const stalls = data.highlights.filter(highlight => highlight.kind === 'stall');
    /** @type {Array<Column<Finding>>} */
    const columns = [
        numberColumn('Stalled', stall => stall.pins[0].durationNs, formatDuration),
        numberColumn('Threads', stall => stall.threads, formatCount),
        momentColumn(stall => stall, goToHighlight),
        {heading: 'Who and why', show: stall => [showThread(stall.pins[0].tid), stall.reason || '']},
    ];

    if (stalls.length > 0)
        addTable('Stalls', stalls, columns);
}

// Builds the page, and opens it on what the verdict is about.

/** With nothing to point out, the busiest thread is the best place to start. */
function busiestLane() {
    return lanes.reduce((a, b) => b.timeIn(State.running, wholeSpan) > a.timeIn(State.running, wholeSpan) ? b : a);
}

function main() {
    byId('no-script').hidden = true;
    byId('verdict').classList.toggle('has-finding', byId('verdict').querySelector('.bad') !== null);
    addReportTables(readData('tables-data'));
    addStallTable();
    if (lanes.length === 0)
        return;

    const list = setUpTimeline();
    const flame = new FlameGraph();
    if (data.highlights.length > 0) {
        goToHighlight(data.highlights[0]);
    } else {
        flame.time.value = busiestLane().timeIn(State.running, wholeSpan) > 0 ? 'cpu' : 'all';
        list.reveal([busiestLane()]);
    }
    flame.update();
}

main();

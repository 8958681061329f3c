// What data-timeline.c and data-tables.c write. Times are nanoseconds from the start of the
// timeline, or without a clock numbers of events. Those named `startNs` are on the recording's clock.

interface Span {
    from: number;
    to: number;
}

interface LaneData extends Span {
    pid: number;
    tid: number;
    name: string;
    process?: string;
    title?: string;
    engine: string;
    timing: string;
    idle: boolean;
    /** Two numbers for each piece: its length, and its stack times PIECE_KINDS plus its kind. */
    pieces: number[];
}

interface Pin extends Span {
    tid: number;
    role: 'subject' | 'link' | 'cause';
    durationNs: number;
    state?: string;
    place?: string;
}

interface Finding extends Span {
    kind: 'crash' | 'trigger' | 'slow call' | 'stall';
    threads: number;
    reason?: string;
    pins: Pin[];
}

interface TimelineData {
    hasClock: boolean;
    offCpuKnown: boolean;
    originNs: number;
    originTimeOfDayNs?: number;
    length: number;
    /** When the alert began to fire, if that lies on the timeline. */
    alertStart?: number;
    names: string[];
    /** Three numbers for each stack from 1 on: its caller or 0, the index of its name, its state. */
    stacks: number[];
    lanes: LaneData[];
    highlights: Finding[];
}

/** An entry of `ptctl report --json`. Each table has only some of these. */
interface ReportRow {
    name: string;
    engine?: string;
    file?: string;
    line?: number;
    state: string;
    syscall?: string;
    object?: string;
    stack: string[];
    tid: number;
    threads: number;
    count: number;
    calls: number;
    samples: number;
    startNs: number;
    durationNs: number;
    totalNs: number;
    selfNs: number;
    offCpuNs: number;
    unknownNs: number;
    maxNs: number;
    p50Ns?: number;
    p99Ns?: number;
}

interface ReportTable {
    rows: ReportRow[];
    leftOut: number;
}

type TablesData = Record<'functions' | 'slowest' | 'waits' | 'longWaits', ReportTable>;

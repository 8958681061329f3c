// Adds the selection up into the tree that the flame graph draws.

class FlameNode {
    /**
     * @param {string} name
     * @param {number} state
     * @param {FlameNode} [caller]
     */
    constructor(name, state, caller) {
        this.name = name;
        this.state = state;
        this.caller = caller;
        this.time = 0;
        this.isFunction = false;
        /** @type {Map<string, FlameNode>} By name, so that processes share their functions. */
        this.callees = new Map();
    }

    /**
     * @param {string} name
     * @param {number} state
     */
    callee(name, state) {
        const node = this.callees.get(name) || new FlameNode(name, state, this);

        this.callees.set(name, node);
        return node;
    }
}

/** @type {Record<string, number[]>} By the value of #flame-time. */
const COUNTED_STATES = {
    all: Object.values(State),
    cpu: [State.running],
    wait: [State.blocked, State.preempted],
};

/**
 * Engines see the same time, so one must do: one that sees every call, unless it misses much.
 * @param {Lane[]} chosen
 * @param {Span} span
 */
function chooseEngine(chosen, span) {
    /** @type {Map<string, number>} */
    const merits = new Map();

    for (const {info} of chosen)
        merits.set(info.engine,
            (merits.get(info.engine) || 0) + overlapOf(info, span) * (info.timing === 'sampled' ? 0.9 : 1));
    return [...merits].reduce((a, b) => b[1] > a[1] ? b : a)[0];
}

/**
 * Below the root, threads are split by their names, or if they are few each stands alone.
 * @param {Lane[]} chosen
 * @param {Span} span
 * @param {number[]} states
 */
function addUpFlame(chosen, span, states) {
    const engine = chooseEngine(chosen, span);
    const counted = chosen.filter(lane => lane.info.engine === engine);
    const root = new FlameNode(
        counted.length > 1 ? countOf(counted.length, 'thread') : describeThread(counted[0].info), State.running);
    let isEstimate = false;

    for (const lane of counted) {
        const sums = lane.timeByStack(span);
        const group = counted.length > 4 ? nameThread(lane.info) : describeThread(lane.info);

        isEstimate = isEstimate || sums.isEstimate;
        for (const [stack, time] of sums.times) {
            if (!states.includes(stateOf(stack)))
                continue;

            let node = counted.length > 1 ? root.callee(group, State.running) : root;
            for (const frame of pathOf(stack)) {
                node = node.callee(nameOf(frame), stateOf(frame));
                node.isFunction = true;
            }
            for (let each = /** @type {FlameNode | undefined} */ (node); each; each = each.caller)
                each.time += time;
        }
    }
    return {root, engine, isEstimate, isSampled: counted[0].info.timing === 'sampled'};
}

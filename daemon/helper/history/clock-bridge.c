#include "daemon/helper/history/clock-bridge.h"

enum { MAX_READINGS = 4096 };

int clock_bridge_add(ClockBridge *bridge, ClockPair now) {
    size_t count = bridge->count;

    if (count >= 2 && bridge->items[count - 1].ns - bridge->items[count - 2].ns < NS_PER_S)
        bridge->count--;
    else if (count == MAX_READINGS)
        ARRAY_REMOVE(bridge, 1, MAX_READINGS / 2); /* The first stays, for the longest waits. */
    return ARRAY_PUSH(bridge, now);
}

uint64_t clock_bridge_convert(const ClockBridge *bridge, uint64_t monotonic_ns) {
    size_t n = ARRAY_COUNT_UP_TO(bridge, monotonic_ns, monotonic_ns);
    const ClockPair *before = &bridge->items[n - (n > 0)], *after = before + 1;
    uint64_t elapsed_ns = monotonic_ns - before->monotonic_ns;

    if (n == 0 || n == bridge->count)
        return before->ns + elapsed_ns;

    double rate =
        (double)(after->ns - before->ns) / (double)(after->monotonic_ns - before->monotonic_ns);
    return before->ns + (uint64_t)((double)elapsed_ns * rate);
}

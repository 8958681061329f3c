# shellcheck shell=bash
for samples in "$SOURCE"/tests/recordings/version-1/threads/*/samples.bin; do
    { printf P && cat "$samples"; } >"perf-$(basename "$(dirname "$samples")")"
done

# The layouts are those of proto/history-events.h.
perl - >hooks <<'END'
sub record { print pack("L4", shift, 1, 7, 0), @_, "\n====\n" }
sub event {
    my ($kind, $since, $time, $flags, @wait) = @_;
    record($kind, pack("Q4 L2 Q L2 L2 L3 Z16 x4 Q6", $since, $time, 100, 50, 2, 1, 0x7000, 3, 1, 900, $flags,
        1, 8, 9, "waker", @wait));
}
sub stack {
    record(0, pack("Q17", (0x7000) x 16, 0x401000 + shift));
    record(1, pack("L2 Q4", 0, 32, 0x7010, 0x402000, 0, 0x403000));
    record(2, pack("L2 Q L2", 0, 16, 0x8000, 1, 200));
    record(3, pack("Q3", 0x8000, 8, 1));
    record(4, pack("L2 Q2", 0, 16, 0x401000, 0x402000));
}

record(10, pack("Q2 Z16", 1000, 7, "born"));
for $round (0 .. 5) {
    $ns = 1000 + $round * 400e6;
    stack($round);
    event(6, $ns, $ns + 1e6, 0x40 | !$round);
    record(5, pack("Q S4 a16 Z*", 5, $round % 2 ? 0140000 : 0100000, 2, 6, 80, "", "/path"));
    event(7, $ns + 1e6, $ns + 400e6, 0x30, $ns + 2e6, $ns + 399e6, 202, 64, 128, 2);
    stack($round);
    record(9, pack("Q2", $ns + 400e6, $round));
}
record(12, pack("Q2 Z16", 3e9, 7, "again"));
event(8, 2400001000, 4e9, 0);
END

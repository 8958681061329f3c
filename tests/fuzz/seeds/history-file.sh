# shellcheck shell=bash
# The layout is that of docs/recording-format.md.
perl - >every-kind <<'END'
sub numbers {
    my $bytes = "";
    for my $number (@_) {
        my $left = $number;
        for (; $left >= 0x80; $left >>= 7) { $bytes .= chr($left & 0x7f | 0x80) }
        $bytes .= chr($left);
    }
    return $bytes;
}

$entries = numbers(
    0x09, 0, 300e6, 2, 60,                           # folded samples,
    0x0a, 0, 400e6, 3, 20,                           # blocking
    0x0b, 0, 1e6, 0, 5,                              # and preemption
    0x00, 1e6, 2,                                    # a sample
    0x03, 1e6, 2e6, 0,                               # preemption
    0x1a, 1e6, 3e6, 3, 9,                            # counted waits
    0x00, 1e6, 5,
    0x04, 1e6, 5e6, 0,                               # lost
    0x05, 0, 5e6, 0,                                 # hidden
);
$entries .= chr(0xa2) . chr(0x31) . numbers(1e5, 9e6, 2, 232, 3, 1000, 1, 900, 3) for 1 .. 6;  # rests
$entries .= chr(0xe2) . chr(0x68) . numbers(0, 900e6, 3, 202, 64, 6, 1, 5000, 0, 8, 0, 800, 3); # a lock
@links = (0, 0x401000, 1, 0x403000, 1, 0, 0, 1, 4, 0x401800, 0, unpack("Q", "/a/path\0"));
@streams = map { (@$_, length $entries) } [7, 1000], [8, 0], [7, 5e9], [7, 7e9];
print $entries x 4, numbers(15e6, @links / 2, @links, @streams / 3, @streams),
    numbers(1, 1, 7, 8e9, 3), numbers(2, 1e9, 1e6, 2e9, 9e6),
    pack("Q", 4 * length $entries);
END

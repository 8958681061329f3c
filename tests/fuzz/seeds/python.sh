# shellcheck shell=bash
# For each version: one thread with two frames. The offsets are those of versions.c.
perl - <<'END'
my @layouts = (
    [48, 16, 160, 56, 8, 32, 48, 68, 1, 72, 184, 48, 72],
    [48, 72, 144, 56, 0, 0, 8, 70, 3, 68, 192, 40, 56],
    [640, 7344, 160, 72, undef, 0, 8, 70, 3, 68, 200, 40, 56],
);
for my $version (0 .. 2) {
    my ($main, $threads, $tid, $current, $cframe, $code, $previous, $entry, $mark, $line,
        $instructions, $ascii, $unicode) = @{$layouts[$version]};
    my $memory = chr($version) . "\0" x 2399;
    my $put = sub { my $at = shift; my $bytes = pack(shift, @_); substr($memory, $at, length $bytes) = $bytes };

    $put->(8 + $main, "q", 700 - $threads);
    $put->(700, "Q", 720);
    $put->(720 + $tid, "Q", 7);
    $put->(720 + $current, "Q", defined $cframe ? 900 : 1000);
    $put->(900 + $cframe, "Q", 1000) if defined $cframe;
    for my $frame (1000, 1100, 1200) {
        $put->($frame + $code, "Q", 1300);
        $put->($frame + $previous, "Q", $frame < 1200 ? $frame + 100 : 0);
        $put->($frame + 56, "Q", 1300 + $instructions + ($frame - 1000) / 25);
    }
    $put->(1200 + $entry, "C", $mark);
    $put->(1300, "Q2", 1, 1600);
    $put->(1300 + $line, "L", 10);
    $put->(1300 + 112, "Q4", 1800, 2000, 2000, 2200);
    $put->(1624, "Q Z*", 1632, "code");
    $put->(1816, "Q3", 4, 0, 0x64);
    $put->(1800 + $ascii, "a*", "a.py");
    $put->(2016, "Q3", 2, 0, 0x28);
    $put->(2000 + $unicode, "S2", 0x6bd4, 0x8f83);
    $put->(2216, "Q x8 C*", 12, 0x80, 0, 0xd9, 1, 2, 0xe8, 0x45, 1, 0xf8, 0xf7, 4, 0);
    open my $file, ">", "version-$version";
    print $file $memory;
}
END

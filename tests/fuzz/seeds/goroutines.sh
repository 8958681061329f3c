# shellcheck shell=bash
# One goroutine that is parked and one that runs. The offsets are those of goroutines.c.
perl - <<'END'
for my $reads (0 .. 9) {
    my $memory = "\0" x 512;
    my $put = sub { my $at = shift; my $bytes = pack(shift, @_); substr($memory, $at, length $bytes) = $bytes };

    $put->(0, "C2", $reads, $reads % 2 ? 100 : 36);
    $put->(8, "Q2", 96, 2);
    $put->(24, "Q4 Z*", 0, 0, 56, 5, "sleep");
    $put->(96, "Q2", 128, 192);
    $put->(128, "Q6 L C2", 256, 512, 384, 0x401000, 400, 1, 4, 1, 7);
    $put->(192, "Q6 L C2", 256, 512, 0, 0, 0, 2, 2, 0, 9);
    open my $file, ">", "change-at-$reads";
    print $file $memory;
}
END

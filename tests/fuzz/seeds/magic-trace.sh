# shellcheck shell=bash
cat >setup <<'END'
((initial_maps(((vaddr 4198400)(length 4096)(offset 0)(filename /auxdata.bin))
((vaddr -8192)(length 4096)(offset 0)(filename"/a \"b\"\195\t")))) ; comment
(trace_meta((time_shift 31)(time_mult 894784853)(time_zero -5000)(max_nonturbo_ratio 24)))(pid 12348))
====
END
cat setup "$SOURCE/tests/recordings/version-1/sideband.bin" >with-sideband

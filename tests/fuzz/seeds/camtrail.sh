# shellcheck shell=bash
perl -e 'print pack("(V/a*)*", map { pack("V", 1024 + $_) . "name$_" } 0 .. 2), "\n====\n";
         print pack("VVQ", 1024 + $_ % 4, 64 - 32 * ($_ % 5), 5e12 + 500 * $_) for 0 .. 19' >calls

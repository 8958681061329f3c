# shellcheck shell=bash
# The module, its hooks' marks, a row of gcc's, two of clang's, and from byte 136 their three sites.
perl -e '$nop = "\x0f\x1f\x84\0\0\2\0\0";
         print pack("Q6", 56, 64, 64, 72, 72, 136), "pttrail>pttrail<", pack("ll", 72, 68),
               pack("qqC3x13", 69, 61, 0, 0, 2), pack("qqC3x13", 48, 29, 1, 0, 2),
               pack("Cl", 0xa9, 56 - 141), "\xeb\x09\x66$nop", "\xc3\x2e\x66$nop", "\0" x 8' >module

# shellcheck shell=bash
# The module, its hooks' marks, a row of gcc's, three of clang's, and from byte 160 their sites.
perl -e '$nop = "\x0f\x1f\x84\0\0\2\0\0";
         print pack("Q8", 72, 80, 80, 88, 88, 152, 152, 160), "pttrail>pttrail<",
               pack("ll", 80, 76), pack("qqC3x13", 82, 69, 2, 0, 2),
               pack("qqC3x13", 61, 37, 1, 0, 2), pack("Q", 165),
               pack("Cl", 0xa9, 72 - 165), "\x0f\x1f\x44\0\x08", "\xeb\x09\x66$nop",
               "\xc3\x2e\x66$nop", "\0" x 8' >module

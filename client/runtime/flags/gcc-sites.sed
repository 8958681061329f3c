# Turns the calls that gcc puts at each function's entry and exits into patch sites
# (proto/patch-sites.h). gcc.specs has gcc run this on its assembly, just before the assembler.
#
# gcc's own nops and tables would not do. It refuses -mnop-mcount in position-independent code, and
# its tables need text relocations and break the link when a C++ function is defined twice. A row
# here is relative, and goes wherever the linker sends its function: "o" and "?" see to that.
1a\
.macro pttrail_put hook, function\
.Lpttrail_site\\@:\
	.byte 0xa9\
	.long \\hook - . - 4\
	.hidden \\hook\
	.pushsection pttrail_sites, "ao?", @progbits, \\function\
	.p2align 2\
	.long .Lpttrail_site\\@ - .\
	.long \\function - .\
	.popsection\
.endm\
.macro pttrail_exit\
.endm\
.macro pttrail_entry\
.Lpttrail_function\\@:\
	pttrail_put pttrail_entry_hook, .Lpttrail_function\\@\
	.purgem pttrail_exit\
	.macro pttrail_exit\
	pttrail_put pttrail_exit_hook, .Lpttrail_function\\@\
	.endm\
.endm\
.macro pttrail_end\
	.purgem pttrail_exit\
	.macro pttrail_exit\
	.endm\
.endm

s/^1:\tcall\t.*\bpttrail_site\b.*/\tpttrail_entry/
s/^\tcall\t__return__$/\tpttrail_exit/

# A C++ thunk can have an exit but no entry, and is then no part of the function before it.
s/^\t\.size\t.*, \.-.*/&\n\tpttrail_end/

/* What a binary could not tell about the code that was looked up in it. */
#pragma once

typedef enum Shortfall {
    LACKS_SUPPORT = 1 << 0,       /* It is 32-bit. */
    LACKS_GO_TABLE = 1 << 1,      /* It is Go, of a version whose table we cannot read. */
    LACKS_UNWIND_TABLES = 1 << 2, /* For some of its code. */
    LACKS_SYMBOLS = 1 << 3,
    LACKS_DWARF = 1 << 4,
    LACKS_SHARED_DWARF = 1 << 5, /* The file that dwz moved a part of it to. */
    LACKS_SPLIT_DWARF = 1 << 6,  /* A .dwo file. */
} Shortfall;

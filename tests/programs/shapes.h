/* Where the functions of shapes.S lie. Assembly includes this too, so no enum. */
#pragma once

#define SHAPES_BASE 0x400000 /* of the file's first byte */
#define OUTER 0x401000
#define INNER 0x401020
#define TAIL 0x401040
#define SPIN 0x401060
#define BUSY (SPIN + 0x10)

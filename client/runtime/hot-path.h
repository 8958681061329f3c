/* The numbers that hot-path.S must know. writer.c checks them against their sources. */
#pragma once

#define WRITER_STATE 0
#define WRITER_LAP_SHIFT 4
#define WRITER_MASK 8
#define WRITER_CHORE_INDEX 16
#define WRITER_EVENTS 24
#define WRITER_SLOT 32

#define KIND_CALL 10
#define KIND_RETURN 11
#define FAR_WORDS 0xffff
#define CALL_BYTES 5

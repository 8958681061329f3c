/* For tests that write PT packets by hand, about the code of tests/programs/shapes.S. */
#pragma once

#include <intel-pt.h>

#include "tests/programs/shapes.h"
#include "tests/unit/pt-thread.h"

/* Mappings that hold no code, and code until REPLACED_NS only. */
enum { ANONYMOUS = 0x700000, REPLACED_SHIFT = 0x100000, REPLACED_NS = 5000, END_NS = 1000000 };

/* A trace of one thread. A TSC tick is a nanosecond, a cycle, and a tenth of a crystal tick. */
extern Trace *trace;
extern TraceThread *thread;

/* The events of the last decode(). */
typedef ARRAY(FlowEvent) FlowEvents;
extern FlowEvents events;

/* Set these before begin_stream(). */
extern ManifestProbes probes;

/* Opens the trace and starts an empty stream. */
void begin_stream(void);
Bytes stream_so_far(void);

void put(struct pt_packet packet);
void put_bytes(const char *bytes, size_t size);

/* An address of 0 is left out of the packet; for a PSB, that means tracing is off. */
void psb(uint64_t time, uint64_t ip);
void ip_packet(enum pt_packet_type type, uint64_t ip);
void tnt(const char *bits); /* "TN": taken, then not */
void tsc(uint64_t value);
void interrupt(uint64_t ip);

#define tip(ip) ip_packet(ppt_tip, ip)
#define enable(ip) ip_packet(ppt_tip_pge, ip)
#define disable(ip) ip_packet(ppt_tip_pgd, ip)

/*
 * Decodes both ways, with an unreadable page right after the stream, checks what holds for any
 * stream, and lists the events before FLOW_END: "resume outer, call inner, leave [syscall], gap".
 */
const char *decode(Bytes stream);

#define assert_flow(expected) cr_assert_str_eq(decode(stream_so_far()), expected)

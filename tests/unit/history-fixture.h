/*
 * Writes a recording in format version 2, an entry at a time. Times are microseconds, and a sample
 * reaches 500 of them. In a stack, outermost first, each hex letter is an address, "?" is
 * FRAMES_CUT_OFF and "_" FRAMES_SKIPPED.
 */
#pragma once

#include "client/trace/trace.h"
#include "tests/support/support.h"

enum { FIXTURE_PID = 7 };

/* Tests may alter these until they open the recording. It starts with the sample engine. */
extern Manifest fixture_manifest;
extern DecodeOptions fixture_options;
extern Buffer fixture_entries;
extern HistoryTables fixture_tables;

/* Entries go to the latest stream. */
void given_thread(pid_t tid, uint64_t start_us, uint64_t end_us);
void given_stream(pid_t tid, uint64_t start_us);

uint32_t stack_chain(const char *letters);
uint32_t text_chain(const char *text);

void given_entry(HistoryEntry entry);

/* `stack` may be empty, and the rest sets further members. */
#define GIVEN(entry_kind, from_us, to_us, letters, ...)                                \
    given_entry((HistoryEntry){(from_us)*NS_PER_US, ((to_us) - (from_us)) * NS_PER_US, \
                               stack_chain(letters), .kind = (entry_kind), __VA_ARGS__})
#define SAMPLE(us, letters) GIVEN(ENTRY_SAMPLE, us, us, letters)
#define BLOCKED(...) GIVEN(ENTRY_BLOCKED, __VA_ARGS__)
#define PREEMPTED(...) GIVEN(ENTRY_PREEMPTED, __VA_ARGS__)
#define FOLDED(entry_kind, from_us, to_us, letters, number) \
    GIVEN(entry_kind, from_us, to_us, letters, .is_total = true, .count = (number))
#define COUNTED(from_us, to_us, letters, number) \
    BLOCKED(from_us, to_us, letters, .is_total = true, .stack_is_borrowed = true, .count = (number))

/* Another file, or one in the place of the history that was given. */
void given_file(const char *path, Bytes bytes);

/* Its directory. It has no HISTORY_FILE if it has no streams. */
const char *fixture_write(void);

/* Writes what has been given, if anything, and starts afresh. They are all opened as one trace. */
void given_next_recording(void);
const Strings *fixture_paths(void);

Trace *fixture_open(void);

/* One track, as slice-log.h writes it, but in microseconds and with the addresses as letters. */
const char *fixture_slices(void);

json_object *fixture_report(void);
const char *fixture_report_text(void);

#define assert_slices(expected)                                            \
    do {                                                                   \
        const char *slices_ = fixture_slices();                            \
        cr_assert(streq(slices_, expected), "the slices are %s", slices_); \
    } while (0)

#define assert_us(json, pointer, expected_us)                                       \
    do {                                                                            \
        int64_t ns_ = int_at(json, pointer);                                        \
        cr_assert_eq(ns_, (expected_us) * (int64_t)NS_PER_US, "%s is %jd", pointer, \
                     (intmax_t)ns_);                                                \
    } while (0)

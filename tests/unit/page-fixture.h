/* A made-up service with one stall, for the tests of the page. Times are milliseconds. */
#pragma once

#include "tests/unit/history-fixture.h"

enum { ROUND_MS = 20, STALL_MS = 600, WORKER_ROUNDS_PER_SAMPLE = 10 };
enum { KEEPER = FIXTURE_PID, FIRST_SERVER };

/*
 * Each server handles a request for 1 ms in every round. At `stall_ms`, the first one waits for a
 * lock in read_balance, while the keeper runs compact_ledger. The keeper otherwise sleeps.
 * The other servers are named "worker", and never stall.
 */
void given_service(int servers, uint64_t stall_ms, uint64_t end_ms);

/* Renames the function that a letter of a stack stands for. */
void given_function_name(char letter, const char *name);

/* Has ptctl write the fixture's page, with these further options. Returns its path. */
#define fixture_page(...) fixture_page_with(ARGV("--format=html", ##__VA_ARGS__))
const char *fixture_page_with(const char *const *options);

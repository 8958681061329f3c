/*
 * What the puppet does when ptgen watches it: real work in a few threads, each of a different kind.
 * In the guest, the same binary plays those threads' streams into the stand-in device.
 */
#pragma once

enum { REHEARSAL_THREADS = 3 };

void rehearse(void);

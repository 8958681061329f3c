/* PT streams for the puppet to feed to the stand-in device, and the truth about them. */
#pragma once

#include "tests/guest/puppet/protocol.h"
#include "tests/support/support.h"

/* What ptgen saw one of the puppet's threads do in its rehearsal. */
typedef struct Stream Stream;

Stream *stream_load(unsigned thread);

/*
 * The next `size` bytes or a few more, up to a point where the thread entered the kernel, as only
 * there can a real ring be frozen. Their times are moved so that they begin now.
 */
Bytes stream_take(Stream *stream, size_t size);

/* Asserts that the thread's calls are just those in the last `ring_size` bytes taken so far. */
void stream_assert_decoded(const Stream *stream, size_t ring_size, json_object *events, pid_t tid);

/* The trail engine's part in a snapshot. These are EngineType's functions of the same names. */
#pragma once

#include "daemon/engine/trail/area.h"

int trail_prepare(Engine *engine, Capture *capture, Error *error);
void trail_freeze(Engine *engine, Capture *capture);
int trail_copy(Engine *engine, Capture *capture, Error *error);
int trail_finish_copy(Engine *engine, Capture *capture, Error *error);
void trail_free_copy(void *own);
int trail_complete(Engine *engine, Capture *capture, const Visit *visit, Error *error);
int trail_write_thread(const Engine *engine, const Capture *capture, const ThreadCopy *thread_copy,
                       ManifestThread *thread, Draft *draft, Error *error);
int trail_write(Engine *engine, const Capture *capture, const Visit *visit, Draft *draft,
                Error *error);
uint64_t trail_whole_from(const Engine *engine, const Capture *capture, const ThreadCopy *thread);
uint64_t trail_kept_from(const Engine *engine, const Capture *capture);

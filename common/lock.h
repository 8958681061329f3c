/* Mutexes that are held to the end of a scope. */
#pragma once

#include <pthread.h>

#include "common/macro.h"

DEFINE_CLEANUP(pthread_mutex_t *, pthread_mutex_unlock)

#define LOCK_SCOPE(mutex)                                                       \
    _cleanup_(pthread_mutex_unlockp) pthread_mutex_t *held_ _unused_ = (mutex); \
    pthread_mutex_lock(held_)

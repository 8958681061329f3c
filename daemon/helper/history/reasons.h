/* Tells what a thread waited for from its system call and its state. */
#pragma once

#include "proto/history-file.h"

/* `flags` are HookEventFlags. */
WaitReason wait_reason(uint32_t flags, uint64_t syscall, const __u64 arguments[WAIT_ARGUMENTS],
                       uint64_t stack_pointer, bool on_socket);

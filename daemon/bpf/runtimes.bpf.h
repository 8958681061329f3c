/*
 * For stacks.bpf.h: takes the frames of a process's runtime (common/runtimes/runtime.h), which
 * would be gone by the time that the worker could read them. The RuntimeHook is the worker's word,
 * and is used only for addresses in the current process's user memory.
 */
#pragma once

#include "daemon/bpf/hotspot.bpf.h"
#include "daemon/bpf/python.bpf.h"

/* Not static, so that the verifier goes through it once, and not for each caller. */
__noinline int send_runtime_frames(HookProcess *process, HookThread *thread) {
    if (process && thread && process->runtime.walker == PYTHON_WALKER)
        send_python_frames(process, thread);
    else if (process && thread && process->runtime.walker == HOTSPOT_WALKER)
        send_hotspot_wait(process, thread);
    return 0;
}

/* Likewise. It follows the frames of a stack that the process may not survive. */
__noinline int send_runtime_names(const HookProcess *process, const HookThread *thread) {
    if (process && thread && process->runtime.walker == PYTHON_WALKER)
        send_python_names(process, thread);
    return 0;
}

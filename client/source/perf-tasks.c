#include "client/source/perf-tasks.h"

#include <search.h>

typedef struct BufferUse {
    BufferId id;
    Schedule schedule;
    uint64_t vacated_ns; /* 0 during a turn. */
} BufferUse;

static int compare_tasks(const void *a, const void *b) {
    return COMPARE(((const Task *)a)->tid, ((const Task *)b)->tid);
}

static int compare_buffers(const void *a, const void *b) {
    return COMPARE(((const BufferUse *)a)->id, ((const BufferUse *)b)->id);
}

static BufferUse *get_buffer(PerfTasks *tasks, BufferId id) {
    BufferUse **found = tfind(&(BufferUse){id}, &tasks->buffers, compare_buffers);
    if (found)
        return *found;

    _cleanup_free_ BufferUse *buffer = malloc(sizeof(*buffer));
    if (!buffer || ARRAY_RESERVE(&tasks->schedules, 1) < 0)
        return NULL;

    *buffer = (BufferUse){id};
    if (!tsearch(buffer, &tasks->buffers, compare_buffers))
        return NULL;

    tasks->schedules.items[tasks->schedules.count++] = &buffer->schedule;
    return TAKE_PTR(buffer);
}

/* Every CPU has an idle task with the tid 0, and a task that is all but gone has -1. */
static int add_turn(PerfTasks *tasks, BufferId id, Task *task, uint64_t time_ns) {
    BufferUse *buffer = get_buffer(tasks, id);
    if (!buffer)
        return -ENOMEM;

    Turn turn = {TAKE(buffer->vacated_ns, 0) ?: time_ns, time_ns,
                 task->tid > 0 ? &task->share : NULL};
    return ARRAY_PUSH(&buffer->schedule.turns, turn);
}

static Process *add_process(PerfTasks *tasks, pid_t pid, const Process *parent) {
    _cleanup_free_ Process *process = malloc(sizeof(*process));
    if (!process || ARRAY_PUSH(&tasks->processes, process) < 0)
        return NULL;

    *process = (Process){pid, parent, parent ? parent->mappings.count : 0};
    return TAKE_PTR(process);
}

/* It takes the tid over from any that had it. */
static Task *add_task(PerfTasks *tasks, Task model, uint64_t time_ns) {
    Task *task = model.process ? malloc(sizeof(*task)) : NULL;
    if (!task || ARRAY_PUSH(&tasks->tasks, task) < 0) {
        free(task);
        return NULL;
    }
    *task = model;

    Task **latest = tsearch(task, &tasks->latest, compare_tasks);
    if (!latest)
        return NULL;

    *latest = task;
    if (tasks->file->timed && !tasks->file->per_cpu &&
        add_turn(tasks, task->tid, task, time_ns) < 0)
        return NULL;
    return task;
}

static Task *find_task(PerfTasks *tasks, pid_t tid) {
    Task **found = tfind(&(Task){tid}, &tasks->latest, compare_tasks);

    return found ? *found : NULL;
}

static Task *get_leader(PerfTasks *tasks, pid_t pid) {
    return find_task(tasks, pid) ?: add_task(tasks, (Task){pid, add_process(tasks, pid, NULL)}, 0);
}

static Task *get_task(PerfTasks *tasks, pid_t pid, pid_t tid) {
    Task *leader = get_leader(tasks, pid);
    if (!leader)
        return NULL;

    return find_task(tasks, tid) ?: add_task(tasks, (Task){tid, leader->process, leader->name}, 0);
}

static int on_mmap(PerfTasks *tasks, const Sideband *sideband) {
    TimedMapping timed = {.since_ns = sideband->origin.time};

    if ((sideband->record.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER)
        return 0;
    if (perf_record_mmap(&sideband->record, &timed.mapping) < 0)
        return -EBADMSG;
    if (!timed.mapping.executable || (int64_t)timed.mapping.start < 0) /* The latter: [vsyscall] */
        return 0;

    Task *task = get_task(tasks, timed.mapping.pid, timed.mapping.tid);
    return task ? ARRAY_PUSH(&task->process->mappings, timed) : -ENOMEM;
}

/* The process keeps its old mappings too, since a packet's time may lag behind the exec's. */
static int begin_program(PerfTasks *tasks, Task *old, const char *name, const Sideband *sideband) {
    uint64_t time_ns = sideband->origin.time;
    Task *task = add_task(tasks, (Task){old->tid, old->process, name, true}, time_ns);
    if (!task)
        return -ENOMEM;

    old->end_ns = old->end_ns ?: time_ns;
    return tasks->file->per_cpu ? add_turn(tasks, sideband->cpu, task, time_ns) : 0;
}

static int on_comm(PerfTasks *tasks, const Sideband *sideband) {
    const PerfFile *file = tasks->file;
    PerfComm comm;

    if (perf_record_comm(&sideband->record, &comm) < 0)
        return -EBADMSG;

    Task *task = get_task(tasks, comm.pid, comm.tid);
    if (!task)
        return -ENOMEM;
    if (comm.exec && file->timed && (task->start_seen || !file->starts_at_exec))
        return begin_program(tasks, task, comm.name, sideband);

    task->name = comm.name;
    task->start_seen |= comm.exec;
    return 0;
}

static int on_fork(PerfTasks *tasks, const Sideband *sideband) {
    PerfTask fork;

    if (perf_record_task(&sideband->record, &fork) < 0)
        return -EBADMSG;

    /* perf makes such records up for what was there before it. */
    if (sideband->record.misc & PERF_RECORD_MISC_FORK_EXEC)
        return get_task(tasks, fork.pid, fork.tid) ? 0 : -ENOMEM;

    Task *parent = get_task(tasks, fork.parent_pid, fork.parent_tid);
    Task *leader = parent && fork.pid != fork.tid ? get_leader(tasks, fork.pid) : NULL;
    if (!parent)
        return -ENOMEM;

    Process *process = leader ? leader->process : add_process(tasks, fork.pid, parent->process);
    Task child = {fork.tid, process, parent->name, .start_seen = sideband->origin.time != 0};
    return add_task(tasks, child, sideband->origin.time) ? 0 : -ENOMEM;
}

static int on_task_exit(PerfTasks *tasks, const Sideband *sideband) {
    PerfTask gone;

    if (perf_record_task(&sideband->record, &gone) < 0)
        return -EBADMSG;

    Task *task = find_task(tasks, gone.tid);
    if (task)
        task->end_ns = gone.time;
    return 0;
}

static int on_trace_start(PerfTasks *tasks, const Sideband *sideband) {
    Cursor cursor = cursor_over(sideband->record.body);
    pid_t pid = (pid_t)cursor_u32(&cursor);
    pid_t tid = (pid_t)cursor_u32(&cursor);
    if (cursor.failed)
        return -EBADMSG;

    Task *task = get_task(tasks, pid, tid);
    if (!task)
        return -ENOMEM;
    if (!tasks->file->timed || !tasks->file->per_cpu)
        return 0;
    return add_turn(tasks, sideband->cpu, task, sideband->origin.time);
}

static int vacate_cpu(PerfTasks *tasks, Task *task, const Sideband *sideband) {
    BufferUse *buffer = get_buffer(tasks, sideband->cpu);

    if (!buffer || (buffer->schedule.turns.count == 0 && add_turn(tasks, buffer->id, task, 0) < 0))
        return -ENOMEM;
    buffer->vacated_ns = sideband->origin.time;
    return 0;
}

/* Two switches of a kind in a row mean that one was lost, and then no interval is claimed. */
static int note_off_cpu(Task *task, uint16_t misc, uint64_t time_ns) {
    OffCpu off = {time_ns, UINT64_MAX,
                  misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? OFF_CPU_PREEMPTED : OFF_CPU_BLOCKED};
    bool out = misc & PERF_RECORD_MISC_SWITCH_OUT;
    size_t count = task->off_cpu.count;

    if (count == 0 || task->off_cpu.items[count - 1].to_ns != UINT64_MAX)
        return out ? ARRAY_PUSH(&task->off_cpu, off) : 0;

    if (out)
        task->off_cpu.items[count - 1] = off;
    else
        task->off_cpu.items[count - 1].to_ns = time_ns;
    return 0;
}

static int on_switch(PerfTasks *tasks, const Sideband *sideband) {
    const PerfOrigin *origin = &sideband->origin;

    if (!tasks->file->timed)
        return 0;

    Task *task = get_task(tasks, origin->pid, origin->tid);
    if (!task || (task->tid > 0 && note_off_cpu(task, sideband->record.misc, origin->time) < 0))
        return -ENOMEM;

    tasks->has_switches = true;
    if (!tasks->file->per_cpu)
        return 0;
    return sideband->record.misc & PERF_RECORD_MISC_SWITCH_OUT
               ? vacate_cpu(tasks, task, sideband)
               : add_turn(tasks, sideband->cpu, task, origin->time);
}

static int replay(PerfTasks *tasks, const Sideband *sideband) {
    switch (sideband->record.type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return on_mmap(tasks, sideband);
    case PERF_RECORD_COMM:
        return on_comm(tasks, sideband);
    case PERF_RECORD_FORK:
        return on_fork(tasks, sideband);
    case PERF_RECORD_EXIT:
        return on_task_exit(tasks, sideband);
    case PERF_RECORD_ITRACE_START:
        return on_trace_start(tasks, sideband);
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        return on_switch(tasks, sideband);
    default:
        return 0;
    }
}

int perf_tasks_replay(PerfTasks *tasks, const PerfFile *file) {
    tasks->file = file;
    ARRAY_FOREACH(sideband, &file->sideband) {
        int r = replay(tasks, sideband);

        if (r == -EBADMSG)
            tasks->n_damaged++;
        else if (r < 0)
            return r;
    }
    return 0;
}

Schedule *perf_tasks_schedule(PerfTasks *tasks, BufferId id, pid_t tid) {
    Task *task = get_leader(tasks, tid);
    BufferUse *buffer = get_buffer(tasks, id);

    if (!task || !buffer || (buffer->schedule.turns.count == 0 && add_turn(tasks, id, task, 0) < 0))
        return NULL;
    return &buffer->schedule;
}

static void keep(_unused_ void *task) {
}

static void free_buffer(void *object) {
    BufferUse *buffer = object;

    array_clear(&buffer->schedule.turns);
    free(buffer);
}

void perf_tasks_clear(PerfTasks *tasks) {
    tdestroy(TAKE_PTR(tasks->latest), keep);
    tdestroy(TAKE_PTR(tasks->buffers), free_buffer);
    ARRAY_FOREACH(task, &tasks->tasks) {
        array_clear(&(*task)->off_cpu);
        share_clear(&(*task)->share);
        free(*task);
    }
    ARRAY_FOREACH(process, &tasks->processes) {
        array_clear(&(*process)->mappings);
        free(*process);
    }
    array_clear(&tasks->schedules);
    array_clear(&tasks->tasks);
    array_clear(&tasks->processes);
}

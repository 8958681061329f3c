/*
 * Which other processes a stall's recording needs. This follows every waker that may matter, and
 * leaves it to the report to say which one did.
 */
#include "daemon/helper/history/process.h"

enum { MAX_LEADS = 64, NOTABLE_FRACTION = 100 };

typedef struct Lead {
    pid_t pid, tid;
    uint64_t from_ns, to_ns;
} Lead;

typedef struct Leads {
    Lead items[MAX_LEADS];
    size_t count;
} Leads;

static const ThreadHistory *find_thread(const ProcessHistory *processes, const Lead *lead) {
    for (const ProcessHistory *process = processes; process; process = process->hh.next)
        if (process->settings.pid == lead->pid)
            EACH_THREAD(thread, process)
                if (thread->info.tid == lead->tid && thread->info.start_ns <= lead->to_ns &&
                    (!thread->info.end_ns || thread->info.end_ns >= lead->from_ns))
                    return thread;
    return NULL;
}

static void add_lead(Leads *leads, Lead lead) {
    Lead *known = ARRAY_FIND(each, leads, each->tid == lead.tid);

    if (known) {
        known->from_ns = MIN(known->from_ns, lead.from_ns);
        known->to_ns = MAX(known->to_ns, lead.to_ns);
    } else if (leads->count < MAX_LEADS) {
        leads->items[leads->count++] = lead;
    }
}

static void add_wakers(const ThreadHistory *thread, Lead lead, uint64_t least_ns, Leads *leads) {
    const Log *log = &thread->log;
    size_t first = log->count;

    while (first > 0 && log->items[first - 1].to_ns > lead.from_ns)
        first--;

    LogReader reader = log_reader_from(log, first);
    for (HistoryEntry entry; log_read(&reader, &entry) && entry.from_ns < lead.to_ns;) {
        const Waker *waker = &entry.facts.waker;
        Lead next = {waker->pid, waker->tid, MAX(entry.from_ns, lead.from_ns),
                     MIN(entry_end(&entry), lead.to_ns)};

        if (waker_has_ids(waker) && next.to_ns >= next.from_ns + least_ns)
            add_lead(leads, next);
    }
}

static void add_process(HistoryStall *stall, pid_t pid) {
    for (size_t i = 0; i < ELEMENTSOF(stall->wakers); i++)
        if (!stall->wakers[i] || stall->wakers[i] == pid) {
            stall->wakers[i] = pid;
            return;
        }
}

void processes_find_wakers(const ProcessHistory *processes, pid_t pid, HistoryStall *stall) {
    Leads leads = {{{pid, stall->tid, stall->from_ns, stall->to_ns}}, 1};

    for (size_t i = 0; i < leads.count; i++) {
        const ThreadHistory *thread = find_thread(processes, &leads.items[i]);

        if (thread)
            add_wakers(thread, leads.items[i], (stall->to_ns - stall->from_ns) / NOTABLE_FRACTION,
                       &leads);
        if (leads.items[i].pid != pid)
            add_process(stall, leads.items[i].pid);
    }
}

/* The verdict that a report leads with, and the table of the stalls that it leaves out. */
#include "client/report/text.h"
#include "client/trace/history-names.h"
#include "common/text.h"

enum { LINES_FOR_A_BRIEF = 6 };

#define put_bad(screen, ...) screen_wrap(screen, 0, STYLE_WORSE, __VA_ARGS__)
#define put_plain(screen, ...) screen_wrap(screen, 0, STYLE_PLAIN, __VA_ARGS__)

/* What befalls a whole process has nothing to do with any thread's name or stack. */
static bool print_halt(Screen *screen, const Trace *trace, const Finding *finding) {
    const Cause *root = chain_root(&finding->example->chain);

    if (!root || (root->main.state != THREAD_STOPPED && root->main.state != THREAD_FROZEN) ||
        root->process != finding->example->process)
        return false;

    put_bad(screen, "%s was %s for %s",
            trace->processes.count > 1
                ? name_capitalized(name_process(root->process, root->title)).text
                : "The process",
            thread_state_names[root->main.state], format_duration(root->main.duration_ns).text);
    put_moment(screen, trace, " at ", root->window.from_ns);
    screen_say(screen, STYLE_PLAIN, ", %s. That stalled %zu thread%s%s.",
               root->main.state == THREAD_STOPPED ? "by a signal or a debugger" : "with its cgroup",
               finding->thread_count, plural(finding->thread_count),
               finding->example->is_unfinished ? ", and has not ended" : "");
    return true;
}

/* Of the threads that a pause has held up, the one that had asked for it. NULL if none had. */
static const Cause *find_pauser(const Finding *finding) {
    ARRAY_FOREACH(stall, &finding->stalls) {
        const Cause *pause = chain_pause(&(*stall)->chain);

        if (pause && pause->main.facts.role == WAIT_PAUSING)
            return pause;
    }
    return NULL;
}

/* When a runtime pauses the program, it does not matter where each thread happened to be. */
static bool print_pause_headline(Screen *screen, const Trace *trace, const Finding *finding,
                                 bool leads) {
    const Cause *pause = chain_pause(&finding->example->chain);

    if (!pause || pause->process != finding->example->process)
        return false;

    _cleanup_free_ char *purpose =
        history_name_object(trace, &(find_pauser(finding) ?: pause)->main.facts);
    Name name = trace->processes.count > 1 ? name_process(pause->process, pause->title)
                                           : (Name){"the process"};
    put_bad(screen, "%s%s was paused for %s for %s", leads ? "" : "Separately, ",
            (leads ? name_capitalized(name) : name).text, purpose ?: "its runtime",
            format_duration(pause->main.duration_ns).text);
    if (pause->main.count > 1)
        put_bad(screen, " in all (%llu times)", (unsigned long long)pause->main.count);
    put_moment(screen, trace, pause->main.count > 1 ? " from " : " at ", pause->window.from_ns);
    if (leads)
        put_plain(screen, ". That stalled %zu thread%s", finding->thread_count,
                  plural(finding->thread_count));
    screen_say(screen, STYLE_PLAIN, "%s.",
               finding->example->is_unfinished ? ", and it has not ended" : "");
    return true;
}

static bool print_pause(Screen *screen, const Trace *trace, const Finding *finding) {
    enum { PATH_LINES = 2 };
    const Chain *chain = &finding->example->chain;
    const Cause *pause = chain_pause(chain), *pauser = find_pauser(finding);

    if (!print_pause_headline(screen, trace, finding, true))
        return false;
    if (pause != chain_root(chain)) {
        screen_put(screen, STYLE_PLAIN, "  ");
        put_root_cause(screen, trace, chain);
        screen_end_line(screen);
    }
    if (pauser && pauser->main.path.frames.count > 0) {
        screen_say(screen, STYLE_PLAIN, "  It was set off by %s, in",
                   name_thread(trace, pauser->process, pauser->thread, pauser->title).text);
        screen_put(screen, STYLE_PLAIN, "    ");
        put_call_path(screen, &pauser->main.path, PATH_LINES);
        screen_end_line(screen);
    }
    return true;
}

/* A number must not be parted from its unit. The text begins with a space. */
static void _printf_(3, 4) keep_together(Screen *screen, Style style, const char *format, ...) {
    char text[128];

    FORMAT_ARGUMENTS(text, format);
    if (text_width(text) >= screen_room(screen))
        screen_end_line(screen);
    screen_wrap(screen, 0, style, "%s", text + (screen->used == 0));
}

static void print_headline(Screen *screen, const Trace *trace, const Finding *finding, bool leads) {
    const ExplainedStall *stall = finding->example;
    size_t others = finding->thread_count - 1;
    Name name = name_stalled(trace, stall);

    if (stall->chain.end == CHAIN_DEADLOCK)
        put_bad(screen, "%s deadlock: %s", leads ? "A" : "Separately, a", name.text);
    else
        put_bad(screen, "%s%s", leads ? "" : "Separately, ",
                (leads ? name_capitalized(name) : name).text);
    if (others > 0)
        put_bad(screen, " and %zu other%s", others, plural(others));
    keep_together(screen, STYLE_WORSE, " %s for %s",
                  stall->is_dependent     ? "waited"
                  : !stall->is_unfinished ? "stalled"
                  : others > 0            ? "have been stalled"
                                          : "has been stalled",
                  format_duration(stall_length_ns(stall)).text);
    put_moment(screen, trace, stall->is_unfinished ? " since " : " at ", stall->window.from_ns);
    if (stall->usual_ns > 0) {
        put_plain(screen, ";");
        keep_together(screen, STYLE_PLAIN, " it usually takes %s",
                      format_duration(stall->usual_ns).text);
    }
    screen_say(screen, STYLE_PLAIN, ".");
}

/* Those that waited longest for a stalled thread, though they did so at rest. */
static void print_dependents(Screen *screen, const Trace *trace, const Finding *finding) {
    enum { MOST_DEPENDENTS = 2, INDENT = 2 };
    size_t shown = 0;

    ARRAY_FOREACH(each, &finding->stalls) {
        const ExplainedStall *stall = *each;
        if (!stall->is_dependent || stall == finding->example || shown++ >= MOST_DEPENDENTS)
            continue;

        const WaitFacts *facts = &stall->chain.causes.items[0].main.facts;
        _cleanup_free_ char *object = history_name_object(trace, facts);
        screen_put(screen, STYLE_PLAIN, "%*s", INDENT, "");
        screen->indent = 2 * (size_t)INDENT;
        screen_phrase(screen, "%s", name_capitalized(name_stalled(trace, stall)).text);
        screen_phrase(screen, " %s %s", stall->is_unfinished ? "has waited" : "waited",
                      format_duration(stall_length_ns(stall)).text);
        screen_phrase(screen, " for process %d", process_pid(stall->chain.causes.items[1].process));
        screen_phrase(screen, " in %s", history_name_syscall(facts).text);
        if (object && *object)
            screen_phrase(screen, " on %s", object);
        screen_phrase(screen, " from %s", format_moment(trace, stall->window.from_ns).text);
        screen_say(screen, STYLE_PLAIN, ".");
    }
}

static void print_lead(Screen *screen, const Trace *trace, const Verdict *verdict) {
    if (print_halt(screen, trace, verdict->lead) || print_pause(screen, trace, verdict->lead))
        return;

    print_headline(screen, trace, verdict->lead, true);
    print_chain(screen, trace, &verdict->lead->example->chain);
    if (verdict->usual_work.frames.count > 0) {
        screen_put(screen, STYLE_PLAIN, "  At other times it runs mostly in ");
        put_call_path(screen, &verdict->usual_work, 1);
        screen_end_line(screen);
    }
    print_dependents(screen, trace, verdict->lead);
}

/* The tree of the call that follows says all about one that only ran. */
static bool print_slow_call(Screen *screen, const Trace *trace, const Verdict *verdict) {
    const ExplainedStall *call = &verdict->slow_call;

    print_goroutine_call(screen, trace, verdict);
    if (verdict->call_left_thread)
        return true;
    if (call->chain.causes.count == 0 || call->chain.causes.items[0].main.state == THREAD_RUNNING)
        return false;

    put_bad(screen, "%s was in the slow call for %s",
            name_capitalized(name_stalled(trace, call)).text,
            format_duration(stall_length_ns(call)).text);
    put_moment(screen, trace, " from ", call->window.from_ns);
    screen_say(screen, STYLE_PLAIN, ".");
    print_chain(screen, trace, &call->chain);
    return true;
}

/* Among many processes, one that merely ends with an error code is an everyday thing. */
static bool is_minor_failure(const Trace *trace, const Verdict *verdict) {
    const ManifestDeath *death = &verdict->ending.death;

    return trace->processes.count > 1 && verdict->lead && !death->signal && !death->fault.signal &&
           trace->manifest.trigger.kind == TRIGGER_NONE;
}

/* A crash comes before any stall, and so does a slow call that was none. */
static const Finding *shown_finding(const Trace *trace, const Verdict *verdict) {
    bool is_outranked =
        (ending_is_failure(&verdict->ending) && death_is_crash(&verdict->ending.death) &&
         !is_minor_failure(trace, verdict)) ||
        verdict->call_left_thread ||
        (verdict->slow_call.thread && verdict->lead_choice != LEAD_TRIGGER);

    return is_outranked ? NULL : verdict->lead;
}

static void print_brief(Screen *screen, const Trace *trace, const Finding *finding) {
    if (print_pause_headline(screen, trace, finding, false))
        return;

    print_headline(screen, trace, finding, false);
    screen_put(screen, STYLE_PLAIN, "  ");
    put_root_cause(screen, trace, &finding->example->chain);
    screen_end_line(screen);
}

/*
 * Further findings, as far as the first screen has room: first those at the time of the lead, which
 * may be linked to it in a way that was not seen. Threads with no rhythm are left to the table.
 */
static void print_briefs(Screen *screen, const Trace *trace, const Verdict *verdict) {
    enum { MOST_BRIEFS = 2 };
    TimeWindow lead = verdict->lead->example->window;
    size_t shown = 0;

    for (int pass = 0; pass < 2; pass++)
        ARRAY_FOREACH(finding, &verdict->findings) {
            const ExplainedStall *stall = finding->example;
            bool overlaps =
                stall->window.from_ns < lead.to_ns && lead.from_ns < stall->window.to_ns;

            if (finding != verdict->lead && (stall->usual_ns > 0 || chain_pause(&stall->chain)) &&
                overlaps == (pass == 0) && screen->lines + LINES_FOR_A_BRIEF < FIRST_SCREEN_LINES &&
                shown++ < MOST_BRIEFS)
                print_brief(screen, trace, finding);
        }
}

static void print_remainder(Screen *screen, const Trace *trace, const Verdict *verdict) {
    const Finding *shown = shown_finding(trace, verdict);
    size_t others = verdict->findings.count - (shown != NULL);

    if (others > 0)
        screen_say(screen, STYLE_PLAIN, "The last table has %zu %sstall%s.", others,
                   shown ? "other " : "", plural(others));
    else if (!shown && !verdict->call_left_thread)
        screen_say(
            screen, STYLE_PLAIN, "No stall of %s or more was found%s.",
            format_duration(verdict->least_ns).text,
            verdict->goroutines.at_snapshot.groups.count > 0 && !verdict->slow_call.thread
                ? " in a thread. Past waits of goroutines are not recorded; --on-slow catches them"
                : "");
    if (verdict->longest_doubtful_ns > 0)
        screen_say(
            screen, STYLE_PLAIN,
            "A thread was busy without a rest for %s in its usual code, perhaps with a backlog.",
            format_duration(verdict->longest_doubtful_ns).text);
}

static void print_other_failures(Screen *screen, const Trace *trace, const Verdict *verdict) {
    size_t count = verdict->other_failures.count;

    if (count > 0)
        print_ending_briefly(screen, trace, verdict->other_failures.items);
    if (count > 1)
        screen_say(screen, STYLE_PLAIN, "%zu more failed; --json has them as otherCrashes.",
                   count - 1);
}

bool print_verdict(Screen *screen, const Trace *trace, const Verdict *verdict) {
    bool is_incident = ending_is_failure(&verdict->ending);
    bool exited_quietly = verdict->ending.has_ended && !is_incident && trace->processes.count == 1;

    if (is_incident && is_minor_failure(trace, verdict))
        print_ending_briefly(screen, trace, &verdict->ending);
    else if (is_incident || (exited_quietly && !shown_finding(trace, verdict)))
        print_ending(screen, trace, &verdict->ending);
    if (is_incident)
        print_other_failures(screen, trace, verdict);
    if (shown_finding(trace, verdict)) {
        print_lead(screen, trace, verdict);
        if (verdict->lead_choice == LEAD_NEAR_ALERT && verdict->findings.count > 1)
            screen_say(screen, STYLE_PLAIN, "That stall is the nearest to the alert's start.");
        print_goroutines_at_lock(screen, trace, &verdict->goroutines);
        print_briefs(screen, trace, verdict);
        if (exited_quietly)
            print_ending(screen, trace, &verdict->ending);
        is_incident = true;
    } else if (!is_incident) {
        is_incident = print_slow_call(screen, trace, verdict);
        print_goroutines_at_lock(screen, trace, &verdict->goroutines);
    }
    if (!ending_is_failure(&verdict->ending))
        print_other_failures(screen, trace, verdict);
    if (trace_has_history(trace))
        print_remainder(screen, trace, verdict);
    return is_incident;
}

void print_other_stalls(Screen *screen, const Trace *trace, const Verdict *verdict, size_t top) {
    const Finding *shown = shown_finding(trace, verdict);
    size_t others = verdict->findings.count - (shown != NULL), rows = 0;

    if (others == 0)
        return;

    screen_end_line(screen);
    put_heading(screen, "STALLED");
    put_heading(screen, "THREADS");
    screen_put_line(screen, STYLE_HEADING, "  WHEN, WHO AND WHY");
    ARRAY_FOREACH(finding, &verdict->findings) {
        const ExplainedStall *stall = finding->example;

        if (finding == shown || rows++ >= top)
            continue;
        put_time(screen, STYLE_PLAIN, TIME_MEASURED, stall_length_ns(stall));
        put_count(screen, STYLE_PLAIN, finding->thread_count);
        put_moment(screen, trace, "  ", stall->window.from_ns);
        screen_put_line(screen, STYLE_PLAIN, "  %s%s", name_stalled(trace, stall).text,
                        stall->is_unfinished ? ", still stalled" : "");
        screen_put(screen, STYLE_PLAIN, "%*s", 2 * CELL_COLUMNS + 2, "");
        put_root_cause(screen, trace, &stall->chain);
        screen_end_line(screen);
    }
    print_more_rows(screen, others, top);
}

void print_idle_threads(Screen *screen, Trace *trace, const Verdict *verdict) {
    enum { NAMED = 2 };
    const char *names[NAMED + 1];
    size_t count = 0;

    if (verdict->idle_tids.count == 0)
        return;

    ARRAY_FOREACH(tid, &verdict->idle_tids) {
        const char *name = trace_find_thread(trace, *tid, 0)->info->name ?: "";
        size_t known = 0;

        while (known < count && !streq(names[known], name))
            known++;
        if (known == count && count <= NAMED)
            names[count++] = name;
    }
    screen_end_line(screen);
    screen_put(screen, STYLE_FAINT, "Left out: the waits of %zu idle thread%s",
               verdict->idle_tids.count, plural(verdict->idle_tids.count));
    for (size_t i = 0; i < count; i++)
        screen_put(screen, STYLE_FAINT, "%s%s", i == 0 ? " (" : ", ", i < NAMED ? names[i] : "...");
    screen_put_line(screen, STYLE_FAINT, "); --thread shows them");
}

/* How the process ended, in sentences. */
#include <inttypes.h>
#include <signal.h>

#include "client/report/text.h"
#include "common/text.h"

enum { STACK_LINES = 12, LONGEST_CYCLE = 8, LEAST_REPEATS = 3, INDENT = 2 };

#define put_bad(screen, ...) screen_wrap(screen, 0, STYLE_WORSE, __VA_ARGS__)
#define put_plain(screen, ...) screen_wrap(screen, 0, STYLE_PLAIN, __VA_ARGS__)

static void put_signal(Screen *screen, int signal) {
    put_bad(screen, "%s", signal_name(signal).text);
    if (sigdescr_np(signal))
        put_plain(screen, " (%s)", sigdescr_np(signal));
}

static bool has_outside_sender(const Ending *ending) {
    const ManifestDeath *death = &ending->death;

    return death->sender.kind != WAKER_UNKNOWN &&
           (death->sender.kind != WAKER_THREAD ||
            death->sender.pid != process_pid(ending->process));
}

static void put_sender(Screen *screen, const ManifestSender *sender) {
    if (sender->kind == WAKER_THREAD)
        put_plain(screen, ", sent by process %d (%s)", sender->pid, sender->name ?: "");
    else
        put_plain(screen, ", sent by %s",
                  sender->kind == WAKER_OTHER_USER ? "another user's process" : "the kernel");
}

static uint64_t exit_time(const Ending *ending) {
    return ending->process->manifest->process.exit_ns;
}

static Name name_dead(const Trace *trace, const Ending *ending) {
    uint64_t end_ns = exit_time(ending);

    if (trace->processes.count == 1)
        return (Name){"the process"};
    return name_process(
        ending->process,
        process_title_in(ending->process, (TimeWindow){end_ns - MIN(end_ns, NS_PER_MS), end_ns}));
}

void print_ending_briefly(Screen *screen, const Trace *trace, const Ending *ending) {
    const ManifestDeath *death = &ending->death;
    Name name = name_dead(trace, ending);

    if (death->by_oom_killer) {
        put_bad(screen, "The OOM killer ended %s with %s", name.text,
                signal_name(death->signal).text);
    } else if (death->signal) {
        put_bad(screen, "%s %s ", name_capitalized(name).text,
                has_outside_sender(ending) ? "was killed by" : "died of");
        put_signal(screen, death->signal);
    } else {
        put_bad(screen, "%s ended with exit code %d", name_capitalized(name).text,
                death->exit_code);
    }
    put_moment(screen, trace, " at ", exit_time(ending));
    if (!death->by_oom_killer && has_outside_sender(ending))
        put_sender(screen, &death->sender);
    screen_say(screen, STYLE_PLAIN, ".");
}

static void print_growth(Screen *screen, const Ending *ending) {
    MemoryPoint before = ending->memory_before, peak = ending->memory_peak;

    if (peak.bytes > before.bytes && peak.time_ns > before.time_ns)
        screen_say(screen, STYLE_PLAIN, "Its resident memory grew from %s to %s in %s.",
                   format_size(before.bytes).text, format_size(peak.bytes).text,
                   format_duration(peak.time_ns - before.time_ns).text);
    else if (peak.bytes > 0)
        screen_say(screen, STYLE_PLAIN, "Its resident memory was at most %s, and had not grown.",
                   format_size(peak.bytes).text);
}

static void print_deed(Screen *screen, const Ending *ending) {
    const ManifestDeath *death = &ending->death;

    put_plain(screen, "Thread %d (%s)", death->tid,
              ending->thread && ending->thread->name ? ending->thread->name : "");
    if (ending_is_stack_overflow(ending))
        put_bad(screen, " had a stack overflow");
    else if (death->mark == MARK_PANIC)
        put_bad(screen, " had a panic");
    else if (death->fault.signal)
        put_plain(screen, " faulted");
    else if (death->mark == MARK_EXIT)
        put_plain(screen, " ended it");
    else
        put_plain(screen, has_outside_sender(ending) ? " took the signal" : " raised it");

    if (death->fault.signal && death->fault.signal != death->signal)
        put_plain(screen, " with %s", signal_name(death->fault.signal).text);
    if (death->fault.signal)
        put_plain(screen, " at address 0x%" PRIx64, death->fault.address);
    screen_say(screen, STYLE_PLAIN,
               ending->path.frames.count > 0 ? ", in" : ". Its stack was not recorded.");
}

/* How often the `period` functions from `start` on come in a row. */
static size_t count_repeats(const CallPath *path, size_t start, size_t period) {
    const PathFrame *frames = path->frames.items;
    size_t end = start + period;

    while (end < path->frames.count && frames[end].symbol == frames[end - period].symbol)
        end++;
    return (end - start) / period;
}

/* The length of the recursion's cycle that begins at `start`, or 0. */
static size_t find_cycle(const CallPath *path, size_t start) {
    for (size_t period = 1; period <= LONGEST_CYCLE; period++)
        if (count_repeats(path, start, period) >= LEAST_REPEATS)
            return period;
    return 0;
}

static void print_frame(Screen *screen, const CallPath *path, size_t frame) {
    SourceLine line = call_path_line(path, frame);

    screen_put(screen, STYLE_PLAIN, "%*s%s", INDENT, "",
               short_name(path->frames.items[frame].symbol->name));
    if (line.file)
        screen_put(screen, STYLE_FAINT, "  %s:%" PRIu32, path_basename(line.file), line.line);
    screen_end_line(screen);
}

static void print_stack(Screen *screen, const CallPath *path, size_t frame) {
    size_t end = path_end_in_program(path), last_line = screen->lines + STACK_LINES;

    while (frame < end && screen->lines < last_line) {
        size_t period = find_cycle(path, frame);
        size_t repeats = period ? count_repeats(path, frame, period) : 1;

        for (size_t i = 0; i < MAX(period, 1); i++)
            print_frame(screen, path, frame + i);
        if (period == 1)
            screen_put_line(screen, STYLE_FAINT, "%*s(the same, %zu more times)", INDENT, "",
                            repeats - 1);
        else if (period > 1)
            screen_put_line(screen, STYLE_FAINT, "%*s(the last %zu frames, %zu more times)", INDENT,
                            "", period, repeats - 1);
        frame += MAX(period, 1) * repeats;
    }
    if (frame < end)
        screen_put_line(screen, STYLE_FAINT, "%*sand %zu more frames; --json shows them", INDENT,
                        "", end - frame);
}

void print_ending(Screen *screen, const Trace *trace, const Ending *ending) {
    const ManifestDeath *death = &ending->death;

    if (!ending_is_failure(ending)) {
        put_plain(screen, "%s %s", name_capitalized(name_dead(trace, ending)).text,
                  death->status_known ? "exited cleanly" : "ended");
        put_moment(screen, trace, " at ", exit_time(ending));
        screen_say(screen, STYLE_PLAIN,
                   death->status_known ? ", with code 0." : "; how is unknown.");
        return;
    }

    print_ending_briefly(screen, trace, ending);
    if (death->by_oom_killer)
        print_growth(screen, ending);
    if (death->tid && (death->fault.signal || ending->path.frames.count > 0)) {
        print_deed(screen, ending);
        print_stack(screen, &ending->path, ending->first_telling_frame);
    }
}

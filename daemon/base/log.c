#include "daemon/base/log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/text.h"

enum { QUEUE_BYTES = 1024 * 1024, FLUSH_SECONDS = 2 };
enum { RATE_BUCKETS = 61, RATE_ENTRIES = 2000, RATE_SECONDS = 30 };

typedef struct Entry {
    int priority;
    pid_t pid;
    uid_t owner;
    char session[96];
    char message[768];
} Entry;

_Static_assert(sizeof(Entry) <= PIPE_BUF, "entries must pass through the pipe whole");

static int queue[2] = {-1, -1};
static pthread_t writer;
static atomic_uint dropped;

static bool stderr_is_journal(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char ours[48];

    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return streq(stream, ours);
}

static void write_entry(const Entry *entry, bool to_journal) {
    const char *separator = *entry->session ? ": " : "";

    if (!to_journal) {
        print_note("%s%s%s", entry->session, separator, entry->message);
        return;
    }

    _cleanup_free_ char *message = text_to_printable(entry->message);
    sd_journal_send("MESSAGE=%s%s%s", entry->session, separator, message ?: "out of memory",
                    "PRIORITY=%d", entry->priority,
                    /* A NULL ends the list early. */
                    *entry->session ? "PTTRACE_SESSION=%s" : NULL, entry->session, "PTTRACE_PID=%d",
                    entry->pid, "PTTRACE_OWNER=%u", entry->owner, NULL);
}

/* One user's flood must not make the journal drop everyone's entries. Users may share a bucket. */
static bool is_within_rate(const Entry *entry) {
    static struct {
        uint64_t since_ns;
        unsigned count;
    } buckets[RATE_BUCKETS];
    __typeof__(*buckets) *bucket = &buckets[entry->owner % RATE_BUCKETS];
    uint64_t now = clock_ns(CLOCK_MONOTONIC);

    if (now > bucket->since_ns + RATE_SECONDS * NS_PER_S) {
        bucket->since_ns = now;
        bucket->count = 0;
    }
    return ++bucket->count <= RATE_ENTRIES;
}

static void *write_entries(_unused_ void *argument) {
    bool to_journal = stderr_is_journal();

    for (Entry entry; read_all(queue[0], &entry, sizeof(entry)) == sizeof(entry);) {
        if (!is_within_rate(&entry)) {
            atomic_fetch_add(&dropped, 1);
            continue;
        }
        write_entry(&entry, to_journal);

        unsigned lost = atomic_exchange(&dropped, 0);
        if (lost > 0) {
            entry = (Entry){.priority = LOG_WARNING};
            snprintf(entry.message, sizeof(entry.message), "dropped %u log entries", lost);
            write_entry(&entry, to_journal);
        }
    }
    return NULL;
}

int log_open(void) {
    if (pipe2(queue, O_CLOEXEC) < 0 || fcntl(queue[1], F_SETFL, O_NONBLOCK) < 0)
        return negative_errno();
    fcntl(queue[1], F_SETPIPE_SZ, QUEUE_BYTES); /* The default size will do if this is refused. */
    return -pthread_create(&writer, NULL, write_entries, NULL);
}

void log_close(void) {
    struct timespec deadline;

    closep(&queue[1]);
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += FLUSH_SECONDS;
    pthread_timedjoin_np(writer, NULL, &deadline);
}

void log_about(const LogSubject *subject, int priority, const char *format, ...) {
    Entry entry = {.priority = priority};

    if (subject) {
        entry.pid = subject->pid;
        entry.owner = subject->owner;
        snprintf(entry.session, sizeof(entry.session), "%s", subject->session);
    }
    FORMAT_ARGUMENTS(entry.message, format);

    if (write(queue[1], &entry, sizeof(entry)) < 0)
        atomic_fetch_add(&dropped, 1);
}

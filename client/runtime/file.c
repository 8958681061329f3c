/* PTTRAIL_FILE: the whole run goes to a file, and no daemon takes part. */
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "client/runtime/runtime.h"
#include "common/clock.h"

/* With a plus, the path is appended to. Programs that this one starts inherit that form. */
#define APPENDING "PTTRAIL_FILE=+"

static struct {
    char setting[sizeof(APPENDING) + PATH_MAX];
    Held held;
    bool failed;
    uint64_t run;
    uint32_t names_written;
    unsigned long long modules_written;
} file;

static char *const path = file.setting + sizeof(APPENDING) - 1;

void forget_signal(int code) {
    sigset_t raised;

    sigemptyset(&raised);
    if (code == EPIPE || code == EFBIG) {
        sigaddset(&raised, code == EPIPE ? SIGPIPE : SIGXFSZ);
        syscall(SYS_rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, _NSIG / CHAR_BIT);
    }
}

static int write_parts(int fd, struct iovec *parts, int count) {
    while (count > 0) {
        long n = TEMP_FAILURE_RETRY(syscall(SYS_writev, fd, parts, count));
        if (n < 0) {
            int r = negative_errno();

            forget_signal(-r);
            return r;
        }

        size_t done = (size_t)n;
        for (; count > 0 && done >= parts->iov_len; parts++, count--)
            done -= parts->iov_len;
        if (count > 0)
            *parts = (struct iovec){(char *)parts->iov_base + done, parts->iov_len - done};
    }
    return 0;
}

static struct iovec text_part(const char *text) {
    return (struct iovec){(void *)text, strlen(text)};
}

static void give_up(int code) {
    file.failed = true;
    if (runtime.control)
        runtime.control->header.state = 0;

    for (char *c = path; *c; c++)
        if ((uint8_t)*c < ' ' || *c == '\x7f')
            *c = '?';
    struct iovec parts[] = {
        text_part("pttrail: cannot write "),
        text_part(path),
        text_part(": "),
        text_part(strerrordesc_np(-code) ?: "unknown error"),
        text_part("; tracing has stopped\n"),
    };
    write_parts(STDERR_FILENO, parts, ELEMENTSOF(parts));
}

void file_warn_of_sites(int code) {
    static atomic_bool warned;
    struct iovec parts[] = {
        text_part("pttrail: cannot switch patch sites on through /proc/self/mem: "),
        text_part(strerrordesc_np(-code) ?: "unknown error"),
        text_part("; their calls are not recorded\n"),
    };

    if (!atomic_exchange(&warned, true))
        write_parts(STDERR_FILENO, parts, ELEMENTSOF(parts));
}

/* Without O_NONBLOCK, a FIFO that nobody reads would hang the program. */
static int open_path(int flags) {
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path,
                          O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | flags, 0666);
    if (fd < 0)
        return negative_errno();

    fcntl(fd, F_SETFL, O_APPEND);
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, TRAIL_FIRST_DESCRIPTOR);
    if (moved >= 0)
        syscall(SYS_close, fd);
    file.held = held_take(moved >= 0 ? moved : fd);
    return 0;
}

/* The program may change its directory. */
static int make_absolute(const char *given) {
    size_t length = *given != '/' && getcwd(path, PATH_MAX - 1) ? strlen(path) : 0;

    if (length > 0)
        path[length++] = '/';
    strncpy(path + length, given, PATH_MAX - 1 - length);
    return length + strlen(given) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

bool file_open(const char *setting) {
    bool append = *setting == '+';

    strcpy(file.setting, APPENDING);
    int r = make_absolute(setting + append);
    if (r >= 0)
        r = open_path(O_CREAT | (append ? 0 : O_TRUNC));
    if (r < 0) {
        give_up(r);
        return false;
    }

    ring_files_init(path, append);
    putenv(file.setting); /* It takes the old one's place, so nothing is allocated. */
    return true;
}

/* Under the lock. The chunk is about the calling thread, unless `ring` is another's. */
static void write_chunk(TrailChunkKind kind, const Ring *ring, const void *data, size_t size) {
    ClockReading now = clock_read_all();
    TrailChunk chunk = {
        TRAIL_FILE_MAGIC,
        kind,
        (uint32_t)size,
        file.run,
        (uint32_t)runtime.pid,
        .tid = ring ? ring->tid : (uint32_t)gettid(),
        .tsc = now.tsc,
        .ns = now.ns,
        .realtime_ns = now.realtime_ns,
    };
    struct iovec parts[] = {{&chunk, sizeof(chunk)}, {(void *)data, size}};

    if (file.failed)
        return;
    if (ring && ring != writer_ring())
        memcpy(chunk.thread_name, ring->thread_name, sizeof(chunk.thread_name));
    else
        prctl(PR_GET_NAME, chunk.thread_name);

    int r = held_is_ours(&file.held) ? 0 : open_path(0);
    if (r >= 0)
        r = write_parts(file.held.fd, parts, ELEMENTSOF(parts));
    if (r < 0)
        give_up(r);
}

/* The process has one thread. */
void file_start_run(void) {
    uint64_t parent = TAKE(file.run, __builtin_ia32_rdtsc());

    file.names_written = 0;
    write_chunk(TRAIL_CHUNK_START, NULL, &parent, sizeof(parent));
    file_write_names();
}

static void find_build_id(const struct dl_phdr_info *info, const ElfW(Phdr) * notes,
                          TrailModule *module) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
    const char *start = (const char *)(info->dlpi_addr + notes->p_vaddr);
    size_t padding = notes->p_align == 8 ? 7 : 3;

    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= notes->p_memsz;) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(start + at);
        size_t body = (at + sizeof(*note) + note->n_namesz + padding) & ~padding;

        at = (body + note->n_descsz + padding) & ~padding;
        if (at <= notes->p_memsz && note->n_type == NT_GNU_BUILD_ID &&
            note->n_namesz == sizeof(ELF_NOTE_GNU) && note->n_descsz <= sizeof(module->build_id)) {
            module->build_id_size = (uint8_t)note->n_descsz;
            memcpy(module->build_id, start + body, note->n_descsz);
        }
    }
}

static int write_module(struct dl_phdr_info *info, _unused_ size_t size, void *ret_total) {
    static union {
        TrailModule module;
        char room[sizeof(TrailModule) + PATH_MAX];
    } chunk;
    TrailModule *module = &chunk.module;

    *(unsigned long long *)ret_total = info->dlpi_adds;
    if (info->dlpi_adds == file.modules_written)
        return 1;

    pthread_mutex_lock(&runtime.lock);
    *module = (TrailModule){0};
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++)
        if (part->p_type == PT_NOTE)
            find_build_id(info, part, module);

    /* The vDSO has no path. Nothing is instrumented there. */
    bool found = realpath(*info->dlpi_name ? info->dlpi_name : "/proc/self/exe", module->path);
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++)
        if (found && part->p_type == PT_LOAD && part->p_flags & PF_X) {
            module->start = info->dlpi_addr + part->p_vaddr;
            module->end = module->start + part->p_memsz;
            module->offset = part->p_offset;
            write_chunk(TRAIL_CHUNK_MODULE, NULL, module,
                        sizeof(*module) + strlen(module->path) + 1);
        }
    pthread_mutex_unlock(&runtime.lock);
    return 0;
}

/* The loader's lock comes before ours, as a constructor that runs under it may fill a buffer. */
void file_write_modules(void) {
    unsigned long long total = 0;
    HUSHED;

    dl_iterate_phdr(write_module, &total);
    file.modules_written = total;
}

void file_write_names(void) {
    uint32_t from = TAKE(file.names_written, names_used());

    if (file.names_written > from)
        write_chunk(TRAIL_CHUNK_NAMES, NULL, names_in(runtime.control) + from,
                    file.names_written - from);
}

/* An event can be unfinished: by another thread, or by one that a signal handler jumped out of. */
static void write_events(Ring *ring, uint64_t until) {
    enum { EVENTS = FILE_RING_EVENTS, ORDER = FILE_RING_ORDER };

    while (ring->written < until) {
        const TrailEvent *first = ring->events + ring->written % EVENTS;
        uint64_t most = MIN(until - ring->written, EVENTS - ring->written % EVENTS), count = 0;

        while (count < most && trail_is_sealed(first + count, ring->written + count, ORDER))
            count++;
        if (count > 0)
            write_chunk(TRAIL_CHUNK_EVENTS, ring, first, count * sizeof(*first));
        ring->written += MAX(count, 1);
    }
}

void file_write_ring(Ring *ring, uint64_t until) {
    HUSHED;

    pthread_mutex_lock(&runtime.lock);
    write_events(ring, until);
    pthread_mutex_unlock(&runtime.lock);
}

void file_take_ring(Ring *ring) {
    uint64_t slot = (uint64_t)(ring - runtime.rings);
    HUSHED;

    pthread_mutex_lock(&runtime.lock);
    write_chunk(TRAIL_CHUNK_RING, ring, &(TrailRingTaken){slot, ring->written},
                sizeof(TrailRingTaken));
    if (!ring->has_file && !file.failed)
        ring_file_create(ring, file.run);
    pthread_mutex_unlock(&runtime.lock);
}

void file_finish_run(void) {
    HUSHED;

    for (uint32_t i = 0; i < runtime.rings_used; i++)
        file_write_ring(&runtime.rings[i],
                        __atomic_load_n(&runtime.control->slots[i].head, __ATOMIC_ACQUIRE));

    pthread_mutex_lock(&runtime.lock);
    write_chunk(TRAIL_CHUNK_FINISH, NULL, NULL, 0);
    ring_files_remove(file.run);
    pthread_mutex_unlock(&runtime.lock);
}

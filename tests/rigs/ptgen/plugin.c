/*
 * The QEMU plugin: classifies instructions as they are translated, hands them to the thread's
 * tracer as they run, and watches the system calls that map code or set signal handlers. Each guest
 * thread is a host thread with the same id. Children and programs started by exec are not traced.
 */
#include <Zydis/Zydis.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "common/lock.h"
#include "tests/rigs/ptgen/qemu-plugin.h"
#include "tests/rigs/ptgen/tracer.h"

#define DIRECTORY_ARGUMENT "directory="

/* How far a thread's clock may be ahead of the machine's, with room to spare. */
enum { MAPPING_TICKS = 10000 };

const int qemu_plugin_version = QEMU_PLUGIN_API_VERSION;

static Machine machine;
static ZydisDecoder disassembler;
static bool in_child;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the next three */
static Spool *notes;
static Spool *code;
static ARRAY(Tracer *) tracers;

static __thread __attribute__((tls_model("initial-exec"))) Tracer *tracer;
static __thread uint64_t arguments[6]; /* of the system call in progress */

static void check(int r, const char *what) {
    if (r >= 0)
        return;
    fprintf(stderr, "ptgen: cannot %s: %s\n", what, strerror(-r));
    _exit(EXIT_FAILURE);
}

static void add_note(const ProcessNote *note) {
    pthread_mutex_lock(&lock);
    check(notes->committed + sizeof(*note) <= SPOOL_CAPACITY ? 0 : -ENOSPC, "keep a note");
    memcpy(notes->data + notes->committed, note, sizeof(*note));
    notes->committed += sizeof(*note);
    pthread_mutex_unlock(&lock);
}

/* QEMU itself loads the program and its interpreter, without the execute bit. */
static void note_initial_mappings(uint64_t program, uint64_t entry) {
    _cleanup_fclose_ FILE *maps = fopen("/proc/self/maps", "re");
    check(maps ? 0 : negative_errno(), "read the mappings");

    char line[PATH_MAX + 128];
    while (fgets(line, sizeof(line), maps)) {
        ProcessNote note = {NOTE_MAPPING, gettid()};
        uint64_t end;

        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %*s %4095[^\n]", &note.start,
                   &end, &note.offset, note.path) != 4)
            continue;
        note.size = end - note.start;
        if (program - note.start < note.size || entry - note.start < note.size)
            add_note(&note);
    }
}

static void add_mapping(ProcessNote *note) {
    note->tsc = atomic_fetch_add(&machine.clock, MAPPING_TICKS) + MAPPING_TICKS;
    machine.last_mapping = note->tsc;
    add_note(note);
}

static uint64_t whole_pages(uint64_t size) {
    uint64_t page = getpagesize();

    return (size + page - 1) / page * page;
}

/* The newest mapping that holds `address`, or NULL. */
static const ProcessNote *find_mapping(uint64_t address) {
    const ProcessNote *all = (const ProcessNote *)notes->data;
    LOCK_SCOPE(&lock);

    for (size_t i = notes->committed / sizeof(*all); i-- > 0;)
        if (all[i].kind == NOTE_MAPPING && address - all[i].start < all[i].size)
            return &all[i];
    return NULL;
}

static void note_anonymous(uint64_t start, uint64_t size) {
    ProcessNote note = {NOTE_MAPPING, gettid(), .start = start, whole_pages(size),
                        .path = ANONYMOUS_PATH};

    pthread_mutex_lock(&lock);
    check(note.size <= SPOOL_CAPACITY - code->committed ? 0 : -ENOSPC, "keep generated code");
    note.offset = code->committed;
    code->committed += note.size;
    pthread_mutex_unlock(&lock);
    add_mapping(&note);
}

static void note_file(uint64_t start, uint64_t size, int fd, uint64_t offset) {
    ProcessNote note = {NOTE_MAPPING, gettid(), .start = start, whole_pages(size), offset};
    char link[64];

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    check(readlink(link, note.path, sizeof(note.path) - 1) < 0 ? -errno : 0, "name a mapping");
    add_mapping(&note);
}

static void note_mmap(uint64_t start) {
    if (arguments[3] & MAP_ANONYMOUS)
        note_anonymous(start, arguments[1]);
    else
        note_file(start, arguments[1], (int)arguments[4], arguments[5]);
}

/* QEMU translates code again after a write to it, so the copy keeps up. */
static void save_if_anonymous(uint64_t address) {
    const ProcessNote *mapping = find_mapping(address);
    uint64_t size = getpagesize(), page = address / size * size;

    if (mapping && strcmp(mapping->path, ANONYMOUS_PATH) == 0)
        memcpy(code->data + mapping->offset + (page - mapping->start), (const void *)page, size);
}

static void note_handler(int signal, uint64_t handler) {
    if (handler == (uintptr_t)SIG_DFL || handler == (uintptr_t)SIG_IGN)
        return;

    /* An old handler stays on record, since its signal may already be on the way. */
    machine.handlers[signal] = handler;
    machine.signals_handled |= UINT64_C(1) << (signal - 1);
}

static void begin_thread(void) {
    pthread_mutex_lock(&lock);
    uint64_t seed = machine.settings.seed + (tracers.count << 32);
    check(tracer_new(&machine, gettid(), seed, &tracer), "trace a thread");
    check(ARRAY_PUSH(&tracers, tracer), "trace a thread");
    pthread_mutex_unlock(&lock);

    add_note(&(ProcessNote){NOTE_THREAD, gettid(), machine.clock});
}

static void on_execute(_unused_ unsigned cpu, void *instruction) {
    if (unlikely(in_child))
        return;
    if (unlikely(!tracer))
        begin_thread();
    tracer_step(tracer, instruction);
}

static InstructionKind classify(const ZydisDecodedInstruction *decoded) {
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return INSTRUCTION_CONDITIONAL;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return INSTRUCTION_JUMP;
    case ZYDIS_CATEGORY_CALL:
        return INSTRUCTION_CALL;
    case ZYDIS_CATEGORY_RET:
        return INSTRUCTION_RETURN;
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_INTERRUPT:
        return INSTRUCTION_SYSCALL;
    default:
        return INSTRUCTION_PLAIN;
    }
}

static Instruction describe(const QemuInstruction *source) {
    Instruction instruction = {qemu_plugin_insn_vaddr(source),
                               .size = qemu_plugin_insn_size(source)};
    ZydisDecodedInstruction decoded;

    if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(
            &disassembler, NULL, qemu_plugin_insn_data(source), instruction.size, &decoded)))
        return instruction;

    instruction.kind = classify(&decoded);
    if (decoded.raw.imm[0].is_relative)
        instruction.target = instruction.address + instruction.size + decoded.raw.imm[0].value.u;
    return instruction;
}

static void on_first_translation(const QemuInstruction *entry) {
    /* We read the guest's memory and mappings as our own. */
    bool shared = (uintptr_t)qemu_plugin_insn_haddr(entry) == qemu_plugin_insn_vaddr(entry);

    check(shared ? 0 : -EOPNOTSUPP, "trace a program that QEMU has relocated");
    note_initial_mappings(qemu_plugin_start_code(), qemu_plugin_insn_vaddr(entry));
}

static void on_translate(_unused_ QemuPlugin plugin, QemuBlock *block) {
    size_t count = qemu_plugin_tb_n_insns(block);

    if (in_child)
        return;
    if (notes->committed == 0)
        on_first_translation(qemu_plugin_tb_get_insn(block, 0));

    /* Never freed: QEMU does not say when it drops a block. */
    Instruction *instructions = calloc(count, sizeof(*instructions));
    check(instructions ? 0 : -ENOMEM, "translate a block");

    for (size_t i = 0; i < count; i++) {
        QemuInstruction *source = qemu_plugin_tb_get_insn(block, i);

        instructions[i] = describe(source);
        qemu_plugin_register_vcpu_insn_exec_cb(source, on_execute, QEMU_CALLBACK_USES_NO_REGISTERS,
                                               &instructions[i]);
    }

    /* A block lies on two pages at most. */
    save_if_anonymous(instructions[0].address);
    save_if_anonymous(instructions[count - 1].address + instructions[count - 1].size - 1);
}

static bool is_urandom(int fd) {
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 9);
}

/* A program that seeds its hash tables at random would take other branches in each run. */
static void replace_random_bytes(uint64_t address, uint64_t size) {
    static __thread unsigned short state[3];

    for (uint64_t i = 0; i < size; i++)
        ((uint8_t *)address)[i] = (uint8_t)nrand48(state);
}

static void on_syscall(_unused_ QemuPlugin plugin, _unused_ unsigned cpu, _unused_ int64_t number,
                       uint64_t a0, uint64_t a1, uint64_t a2, uint64_t a3, uint64_t a4, uint64_t a5,
                       _unused_ uint64_t a6, _unused_ uint64_t a7) {
    memcpy(arguments, (uint64_t[]){a0, a1, a2, a3, a4, a5}, sizeof(arguments));
}

static void on_syscall_return(_unused_ QemuPlugin plugin, _unused_ unsigned cpu, int64_t number,
                              int64_t result) {
    /* QEMU's own code for a call that it puts off until a pending signal has been handled. */
    enum { QEMU_RESTART = -512 };

    if (in_child || !tracer)
        return;

    bool executable = arguments[2] & PROT_EXEC;
    if (number == SYS_mmap && result > 0 && executable)
        note_mmap(result);
    else if (number == SYS_mprotect && result == 0 && executable && !find_mapping(arguments[0]))
        note_anonymous(arguments[0], arguments[1]);
    else if (number == SYS_rt_sigaction && result == 0 && arguments[1] != 0)
        note_handler((int)arguments[0], *(const uint64_t *)arguments[1]);
    else if (number == SYS_rt_sigreturn && result != QEMU_RESTART)
        tracer_sigreturn(tracer);
    else if (number == SYS_getrandom && result > 0)
        replace_random_bytes(arguments[0], result);
    else if (number == SYS_read && result > 0 && is_urandom((int)arguments[0]))
        replace_random_bytes(arguments[1], result);
}

/* QEMU has stopped calling on_execute() by now. */
static void on_exit_group(_unused_ QemuPlugin plugin, _unused_ void *userdata) {
    if (in_child)
        return;

    pthread_mutex_lock(&lock);
    ARRAY_FOREACH(each, &tracers)
        tracer_finish(*each);
    pthread_mutex_unlock(&lock);
}

static void on_fork(void) {
    in_child = true;
}

int qemu_plugin_install(QemuPlugin plugin, _unused_ const void *info, int argc, char **argv) {
    _cleanup_(spool_closep) Spool *settings = NULL;
    size_t prefix = strlen(DIRECTORY_ARGUMENT);

    if (argc != 1 || strncmp(argv[0], DIRECTORY_ARGUMENT, prefix) != 0)
        check(-EINVAL, "run without the ptgen driver");

    machine.directory = strdup(argv[0] + prefix);
    check(machine.directory ? 0 : -ENOMEM, "start");
    check(spool_open(machine.directory, "settings", &settings), "read the settings");
    check(spool_open(machine.directory, "process", &notes), "create the notes");
    check(spool_open(machine.directory, "code", &code), "create the copy of generated code");
    memcpy(&machine.settings, settings->data, sizeof(machine.settings));
    machine.clock = machine.settings.first_tsc;

    ZydisDecoderInit(&disassembler, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    check(-pthread_atfork(NULL, NULL, on_fork), "watch for forks");

    qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translate);
    qemu_plugin_register_vcpu_syscall_cb(plugin, on_syscall);
    qemu_plugin_register_vcpu_syscall_ret_cb(plugin, on_syscall_return);
    qemu_plugin_register_atexit_cb(plugin, on_exit_group, NULL);
    return 0;
}

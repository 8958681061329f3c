/* Each way to die, beside a busy bystander. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/system/verdict.h"

SUITE(crashes);

static const char *record(const char *ending) {
    daemon_start_with_hooks(NULL);
    return record_ending(program("crashes"), "sample", ending);
}

static json_object *crash_in(const char *recording) {
    return json_at(report_of(recording), "/crash");
}

static void assert_blames(const char *ending, int signal, const char *function, const char *words) {
    const char *recording = record(ending), *screen = first_screen(recording);

    cr_assert_eq(int_at(crash_in(recording), "/signal"), signal);
    cr_assert_str_eq(thread_name(recording, int_at(crash_in(recording), "/tid")), "victim");
    assert_in_stack(crash_in(recording), function);
    assert_contains(screen, function);
    assert_contains(screen, words);
}

Test(crashes, a_bad_store_has_its_thread_line_and_address) {
    assert_segv_explained(record("segv"));
}

Test(crashes, a_handler_that_raises_the_signal_again_changes_nothing) {
    assert_segv_explained(record("raise-again"));
}

Test(crashes, nor_does_one_that_aborts) {
    assert_blames("abort-in-handler", SIGABRT, "store_total", "SIGSEGV");
}

Test(crashes, a_division_by_zero) {
    assert_blames("divide", SIGFPE, "divide", "SIGFPE");
}

Test(crashes, an_abort) {
    assert_blames("abort", SIGABRT, "check_invariant", "SIGABRT");
}

Test(crashes, a_stack_overflow) {
    assert_blames("overflow", SIGSEGV, "recurse", "stack overflow");
}

Test(crashes, one_that_leaves_no_room_for_its_handler) {
    assert_blames("overflow-with-handler", SIGSEGV, "recurse", "stack overflow");
}

Test(crashes, an_exit_code) {
    const char *recording = record("exit");

    cr_assert_eq(int_at(crash_in(recording), "/exitCode"), 3);
    assert_contains(first_screen(recording), "give_up");
}

Test(crashes, a_fault_that_was_handled_is_none) {
    cr_assert_null(json_object_object_get(report_of(record("survive")), "crash"));
}

Test(crashes, nor_is_it_blamed_for_a_later_one) {
    const char *recording = record("survive-and-abort");

    assert_in_stack(crash_in(recording), "check_invariant");
    assert_lacks(first_screen(recording), "store_total");
}

Test(crashes, a_kill_has_its_sender_and_blames_no_thread) {
    daemon_start_with_hooks(NULL);
    for (const int *signal = (const int[]){SIGKILL, SIGSEGV, 0}; *signal; signal++) {
        Child *target = target_start(ARGV(program("crashes")));
        const char *session = attach(target, "--engine=sample");

        kill(target->pid, *signal);
        cr_assert_eq(waitid(P_PID, (id_t)target->pid, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
        child_finish(target);

        const char *recording = snapshot(session);
        cr_assert_eq(int_at(crash_in(recording), "/signal"), *signal);
        cr_assert_eq(int_at(crash_in(recording), "/sender/pid"), getpid());
        cr_assert_null(json_object_object_get(crash_in(recording), "stack"));
        assert_contains(first_screen(recording), format("%d", getpid()));
    }
}

Test(crashes, the_trigger_passes_over_success_and_sigterm) {
    daemon_start_with_hooks(NULL);
    for (const char *const *ending = ARGV("finish", "survive", "terminate", "segv"); *ending;
         ending++) {
        Child *target = target_start(ARGV(program("crashes")));

        attach(target, "--engine=sample", "--on-crash", "--name", *ending);
        if (streq(*ending, "terminate"))
            kill(target->pid, SIGTERM);
        else
            child_write_line(target, *ending);
        child_finish(target);
    }

    const char *recording = await_recording(1);
    cr_assert_str_eq(text_at(manifest_of(recording), "/session"), "segv");
    cr_assert_str_eq(text_at(manifest_of(recording), "/trigger/kind"), "crash");
    cr_assert_str_eq(ok(ptctl("stop", "--all")), recording);
}

Test(crashes, run_tells_the_same) {
    daemon_start_with_hooks(NULL);
    Child *ptctl =
        target_start(ARGV(product("ptctl"), "run", "--engine=sample", "--", program("crashes")));

    child_write_line(ptctl, "segv");
    Result result = child_finish(ptctl);
    cr_assert_eq(result.status, 128 + SIGSEGV);
    assert_segv_explained(text_trim(result.out));
}

Test(crashes, without_hooks_the_signal_is_still_told) {
    daemon_start(NO_HOOKS);
    Child *target = target_start(ARGV(program("crashes")));

    attach(target, "--engine=sample", "--on-crash");
    child_write_line(target, "abort");
    cr_assert_eq(int_at(crash_in(await_recording(1)), "/signal"), SIGABRT);
}

#include "tests/guest/support/puppet.h"

#include "tests/guest/support/scene-stream.h"

Answer puppet_answer(Puppet *puppet) {
    Answer answer;

    if (fread(&answer, sizeof(answer), 1, puppet->child->out) != 1)
        cr_assert_fail("the puppet is gone:\n%s", read_text(puppet->child->err_path));
    return answer;
}

static void send_bytes(Puppet *puppet, const void *data, size_t size) {
    if (fwrite(data, size, 1, puppet->child->in) != 1 || fflush(puppet->child->in) != 0)
        cr_assert_fail("the puppet is gone:\n%s", read_text(puppet->child->err_path));
}

Puppet puppet_launch(const char *const *argv) {
    Child *child = child_start(argv);

    return (Puppet){child, child->pid, format("%d", child->pid)};
}

Puppet puppet_start_argv(const char *const *argv) {
    Puppet puppet = puppet_launch(argv);

    puppet_answer(&puppet);
    return puppet;
}

Puppet puppet_start(const char *user, const char *path) {
    return puppet_start_argv(ARGV(AS(user), path));
}

Puppet puppet_start_in_container(const char *const *argv) {
    Puppet puppet = puppet_start_argv(argv);

    puppet.pid_text = read_text(format("/proc/%d/task/%d/children", puppet.pid, puppet.pid));
    puppet.pid = (pid_t)strtol(puppet.pid_text, NULL, 10);
    puppet.pid_text = format("%d", puppet.pid);
    return puppet;
}

Answer puppet_obey(Puppet *puppet, const Order *order) {
    send_bytes(puppet, order, sizeof(*order));
    return puppet_answer(puppet);
}

void puppet_await_tracing(Puppet *puppet, unsigned thread) {
    AWAIT(puppet_do(puppet, VERB_DESCRIBE, thread).device.tracing);
}

void puppet_begin_feed(Puppet *puppet, unsigned thread, Bytes bytes) {
    send_bytes(puppet, &(Order){VERB_FEED, thread, bytes.size}, sizeof(Order));
    send_bytes(puppet, bytes.data, bytes.size);
}

Answer puppet_feed(Puppet *puppet, unsigned thread, Bytes bytes) {
    puppet_begin_feed(puppet, thread, bytes);
    return puppet_answer(puppet);
}

Answer puppet_play(Puppet *puppet, unsigned thread) {
    Answer answer = puppet_do(puppet, VERB_DESCRIBE, thread);

    return puppet_feed(puppet, thread, stream_of_scene(puppet->pid, &answer));
}

void puppet_exit(Puppet *puppet) {
    send_bytes(puppet, &(Order){VERB_EXIT}, sizeof(Order));
    ok(child_finish(puppet->child));
}

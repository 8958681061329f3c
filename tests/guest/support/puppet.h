/* The strings of the puppet, the program that these tests trace. See puppet/protocol.h. */
#pragma once

#include "tests/guest/puppet/protocol.h"
#include "tests/guest/support/guest.h"

#define STATIC_PUPPET "/opt/tests/puppet"
#define DYNAMIC_PUPPET "/opt/tests/dynamic-puppet"
#define SCENE_LIBRARY "/opt/tests/libscene.so"

/* The calls in the scene of each, for assert_calls(). */
#define STATIC_SCENE "static_act static_act"
#define DYNAMIC_SCENE "dynamic_act dynamic_act"
#define LIBRARY_SCENE "library_act library_act"

typedef struct Puppet {
    Child *child;
    pid_t pid;
    const char *pid_text;
} Puppet;

/* Each waits until the puppet is ready. `argv` must end up executing one. */
Puppet puppet_start_argv(const char *const *argv);
Puppet puppet_start(const char *user, const char *path);

/* Does not wait. Its first answer tells that it is ready. */
Puppet puppet_launch(const char *const *argv);

#define UNSHARE "unshare", "--mount", "--pid", "--fork", "--mount-proc"

/* The same for a command with UNSHARE in it, whose child is the puppet. */
Puppet puppet_start_in_container(const char *const *argv);

/* Attaches the pt engine as `user`, and returns the session's name. */
#define attach_pt(user, puppet, ...) ok(try_attach_pt(user, puppet, ##__VA_ARGS__))
#define try_attach_pt(user, puppet, ...) \
    ptctl_as(user, "attach", (puppet)->pid_text, "--engine", "pt", ##__VA_ARGS__)

/* puppet_do(&puppet, VERB_DLOPEN, .path = SCENE_LIBRARY) */
#define puppet_do(puppet, ...) puppet_obey((puppet), &(Order){__VA_ARGS__})
Answer puppet_obey(Puppet *puppet, const Order *order);

/* Waits until the daemon has found a new thread. */
void puppet_await_tracing(Puppet *puppet, unsigned thread);

/* Has a thread put `bytes` into its ring. The two halves let many puppets do that at once. */
Answer puppet_feed(Puppet *puppet, unsigned thread, Bytes bytes);
void puppet_begin_feed(Puppet *puppet, unsigned thread, Bytes bytes);
Answer puppet_answer(Puppet *puppet);

/* Has a thread put the trace of its scene into its ring. */
Answer puppet_play(Puppet *puppet, unsigned thread);

void puppet_exit(Puppet *puppet);

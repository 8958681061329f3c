/* Does what each line of its input says, and answers "done". For the tests of sessions. */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/programs/spin.h"

static char *self;
static sem_t work_wanted, work_done;
static _Atomic int helper_execs;

SPINNER(spin_in_main)
SPINNER(spin_in_helper)

static void *helper(void *unused) {
    prctl(PR_SET_NAME, "helper");
    sem_post(&work_done);
    while (sem_wait(&work_wanted) == 0) {
        if (helper_execs)
            execl(self, self, NULL);
        spin_in_helper();
        sem_post(&work_done);
    }
    return unused;
}

static void *do_nothing(void *unused) {
    return unused;
}

static void *exec_self(void *unused) {
    execl(self, self, NULL);
    return unused;
}

static void *load_and_spin(void *path) {
    void *library = dlopen(path, RTLD_NOW);
    void (*spin)(void) = library ? (void (*)(void))dlsym(library, "spin_in_plugin") : NULL;

    if (!spin)
        abort();
    spin();
    dlclose(library);
    return NULL;
}

static pthread_t start(void *(*body)(void *), void *argument) {
    pthread_t thread;

    if (pthread_create(&thread, NULL, body, argument) != 0)
        abort();
    return thread;
}

static void *obey(void *greeting);

static void perform(const char *verb, char *argument) {
    long count = argument ? strtol(argument, NULL, 10) : 0;

    if (strcmp(verb, "spin") == 0) {
        spin_in_main();
    } else if (strcmp(verb, "start-helper") == 0) {
        start(helper, NULL);
        sem_wait(&work_done);
    } else if (strcmp(verb, "spin-helper") == 0 || strcmp(verb, "exec-from-helper") == 0) {
        helper_execs = strcmp(verb, "exec-from-helper") == 0;
        sem_post(&work_wanted);
        sem_wait(&work_done);
    } else if (strcmp(verb, "churn") == 0) {
        while (count-- > 0)
            pthread_join(start(do_nothing, NULL), NULL);
    } else if (strcmp(verb, "map") == 0) {
        while (count-- > 0)
            munmap(mmap(NULL, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    } else if (strcmp(verb, "dlopen") == 0) {
        load_and_spin(argument);
    } else if (strcmp(verb, "exec") == 0 && argument) {
        execl(argument, argument, NULL);
    } else if (strcmp(verb, "exec-from-thread") == 0) {
        pthread_join(start(exec_self, NULL), NULL);
    } else if (strcmp(verb, "end-main") == 0) {
        start(obey, "done");
        pthread_exit(NULL);
    } else if (strcmp(verb, "name") == 0) {
        prctl(PR_SET_NAME, argument);
    } else if (strcmp(verb, "undumpable") == 0) {
        prctl(PR_SET_DUMPABLE, 0);
    } else if (strcmp(verb, "crash") == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        raise(SIGSEGV);
    } else {
        abort();
    }
}

static void *obey(void *greeting) {
    char line[4096];

    for (puts(greeting); fgets(line, sizeof(line), stdin); puts("done")) {
        char *argument = line;

        line[strcspn(line, "\n")] = '\0';
        const char *verb = strsep(&argument, " ");
        perform(verb, argument);
    }
    exit(EXIT_SUCCESS);
}

int main(int argc, char **argv) {
    self = argv[0];
    setvbuf(stdout, NULL, _IOLBF, 0);
    sem_init(&work_wanted, 0, 0);
    sem_init(&work_done, 0, 0);
    if (argc > 1) {
        spin_in_main();
        return (int)strtol(argv[1], NULL, 10);
    }
    obey("ready");
}

/* The puppet: see protocol.h. With any argument it rehearses instead. */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <time.h>

#include "common/macro.h"
#include "tests/guest/puppet/generate.h"
#include "tests/guest/puppet/rehearsal.h"
#include "tests/guest/puppet/scene.h"

/* One thread is awake at a time: the main thread hands an order over, and waits for it back. */
static sem_t turns[PUPPET_MAX_THREADS];
static unsigned n_threads = 1;
static Order order;

static PlayScene *play = play_scene;
static void *library;
static int device;
static bool stay_awake;

static void receive(void *data, size_t size) {
    while (stay_awake && poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) == 0)
        continue;
    if (fread(data, size, 1, stdin) != 1)
        exit(EXIT_FAILURE); /* the test is gone */
}

static void answer(void) {
    Answer answer = {.tid = gettid(), .euid = geteuid()};

    play(&answer.scene);
    if (read(device, &answer.device, sizeof(answer.device)) < 0)
        err(EXIT_FAILURE, "cannot read " FAKEPT_DEVICE);
    if (write(STDOUT_FILENO, &answer, sizeof(answer)) < 0)
        err(EXIT_FAILURE, "cannot answer");
}

static void feed(uint64_t size) {
    uint8_t chunk[16 * KIB];

    while (size > 0) {
        size_t n = MIN(size, sizeof(chunk));

        receive(chunk, n);
        if (write(device, chunk, n) != (ssize_t)n)
            err(EXIT_FAILURE, "cannot write to " FAKEPT_DEVICE);
        size -= n;
    }
}

static uint64_t cpu_time(void) {
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static __attribute__((noinline)) void spin(uint64_t duration) {
    Scene scene;

    for (uint64_t end = cpu_time() + duration; cpu_time() < end;)
        for (int i = 0; i < 10000; i++)
            play(&scene);
}

static void load(const char *path) {
#ifdef PUPPET_STATIC
    errx(EXIT_FAILURE, "a static program cannot load %s", path);
#else
    library = dlopen(path, RTLD_NOW);
    if (!library || !(play = (PlayScene *)dlsym(library, "play_scene")))
        errx(EXIT_FAILURE, "%s", dlerror());
#endif
}

static void obey(void) {
    switch (order.verb) {
    case VERB_DESCRIBE:
    case VERB_START_THREAD:
        break;
    case VERB_FEED:
        feed(order.size);
        break;
    case VERB_SPIN:
        spin(order.size);
        break;
    case VERB_STAY_AWAKE:
        stay_awake = true;
        break;
    case VERB_DLOPEN:
        load(order.path);
        break;
    case VERB_DLCLOSE:
        play = play_scene;
        if (!library || dlclose(library) != 0)
            errx(EXIT_FAILURE, "cannot unload the library");
        break;
    case VERB_GENERATE:
        play = generate_scene((CodeMemory)order.size);
        break;
    case VERB_EXEC:
        execl(order.path, order.path, NULL);
        err(EXIT_FAILURE, "cannot execute %s", order.path);
    case VERB_HIDE:
        prctl(PR_SET_DUMPABLE, 0);
        break;
    case VERB_POSE_AS_VMM:
        if (ioctl(device, FAKEPT_POSE_AS_VM) < 0)
            err(EXIT_FAILURE, "cannot make a virtual machine");
        break;
    case VERB_EXIT:
        exit(EXIT_SUCCESS);
    }
    answer();
}

static void *serve(void *turn) {
    while (sem_wait(turn) == 0) {
        obey();
        sem_post(&turns[0]);
    }
    err(EXIT_FAILURE, "cannot wait for an order");
}

static unsigned start_thread(void) {
    pthread_t thread;

    if (n_threads == PUPPET_MAX_THREADS || pthread_create(&thread, NULL, serve, &turns[n_threads]))
        errx(EXIT_FAILURE, "cannot start a thread");
    return n_threads++;
}

int main(int argc, _unused_ char **argv) {
    if (argc > 1) {
        rehearse();
        return EXIT_SUCCESS;
    }

    device = open(FAKEPT_DEVICE, O_RDWR | O_CLOEXEC);
    if (device < 0)
        err(EXIT_FAILURE, "cannot open " FAKEPT_DEVICE);
    for (size_t i = 0; i < ELEMENTSOF(turns); i++)
        sem_init(&turns[i], 0, 0);

    setbuf(stdin, NULL);
    answer();
    for (;;) {
        receive(&order, sizeof(order));
        if (order.verb == VERB_START_THREAD)
            order.thread = start_thread();
        if (order.thread == 0) {
            obey();
        } else {
            sem_post(&turns[order.thread]);
            sem_wait(&turns[0]);
        }
    }
}

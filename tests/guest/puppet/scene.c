#include "tests/guest/puppet/scene.h"

static __attribute__((noinline)) uint64_t ACT(void) {
    __asm__ volatile(""); /* so that two calls are not merged into one */
    return (uintptr_t)__builtin_return_address(0);
}

static __attribute__((noinline)) void scene(Scene *ret) {
    ret->return_addresses[0] = ACT();
    ret->return_addresses[1] = ACT();
}

void play_scene(Scene *ret) {
    ret->entry = (uintptr_t)scene;
    ret->act = (uintptr_t)ACT;
    scene(ret);
}

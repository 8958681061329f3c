/* The daemon's side of newcomers.bpf.h. */
#include <bpf/bpf.h>

#include "common/lock.h"
#include "common/text.h"
#include "daemon/bpf/hooks-internal.h"

HookProcess *hooks_newcomer(const Hooks *hooks, uint32_t slot) {
    return (HookProcess *)hooks->processes.items + slot;
}

void hooks_stock_places(Hooks *hooks) {
    Error ignored;
    LOCK_SCOPE(&hooks->lock);

    for (HookPlace place; hooks_take_place(hooks, &hooks->processes, &place.slot, &ignored) >= 0;) {
        place.session = hooks_new_session_number(hooks);
        *hooks_newcomer(hooks, place.slot) = (HookProcess){0};
        if (bpf_map_update_elem(bpf_map__fd(hooks->bpf->maps.free_places), NULL, &place, 0) < 0) {
            hooks->processes.taken[place.slot] = false;
            return;
        }
    }
}

int hooks_add_model(Hooks *hooks, const HookProcess *model, HookProcess **ret, Error *error) {
    hooks_stock_places(hooks);

    LOCK_SCOPE(&hooks->lock);
    int r = hooks_place_process(hooks, model, ret, error);
    if (r >= 0)
        hooks_begin_process(*ret, hooks_new_session_number(hooks), 0);
    return r;
}

void hooks_follow_children(const Hooks *hooks, HookProcess *process, const HookProcess *model) {
    process->model_slot = hooks_slot_of(hooks, model);
    __atomic_store_n(&process->model_session, model->session, __ATOMIC_RELEASE);
}

static uint64_t hash_name(uint64_t hash, const char *name, size_t length) {
    __u64 words[CGROUP_NAME_WORDS] = {0};

    memcpy(words, name, MIN(length, sizeof(words) - 1));
    return cgroup_hash(hash, words);
}

static CgroupKey key_of(const HookProcess *model, const char *name) {
    CgroupKey key = {CGROUP_SEED_PATH, model->uid};

    if (*name != '/')
        return (CgroupKey){hash_name(CGROUP_SEED_UNIT, name, strlen(name)), model->uid};
    for (size_t length; *name && (length = strcspn(++name, "/")) > 0; name += length)
        key.hash = hash_name(key.hash, name, length);
    return key;
}

int hooks_follow_cgroup(Hooks *hooks, const HookProcess *model, const char *name, Error *error) {
    CgroupKey key = key_of(model, name);
    LOCK_SCOPE(&hooks->lock);

    if (bpf_map_update_elem(bpf_map__fd(hooks->bpf->maps.cgroup_models), &key,
                            &(uint32_t){hooks_slot_of(hooks, model)}, BPF_ANY) < 0)
        return error_set_errno(error, negative_errno(), "cannot tell the hooks of %s", name);
    hooks->bpf->bss->followed_cgroups++;
    return 0;
}

/* A later group may have taken the key over. */
void hooks_forget_cgroup(Hooks *hooks, const HookProcess *model, const char *name) {
    int fd = bpf_map__fd(hooks->bpf->maps.cgroup_models);
    CgroupKey key = key_of(model, name);
    uint32_t slot = 0;
    LOCK_SCOPE(&hooks->lock);

    if (bpf_map_lookup_elem(fd, &key, &slot) == 0 && slot == hooks_slot_of(hooks, model))
        bpf_map_delete_elem(fd, &key);
    hooks->bpf->bss->followed_cgroups--;
}

void hooks_uncount_newcomer(const Hooks *hooks, HookProcess *newcomer) {
    newcomer->is_newcomer = false;
    __atomic_sub_fetch(&hooks->bpf->bss->owner_newcomers[newcomer->owner], 1, __ATOMIC_RELAXED);
    __atomic_sub_fetch(&hooks->bpf->bss->user_newcomers, newcomer->owner != 0, __ATOMIC_RELAXED);
}

int hooks_adopt(Hooks *hooks, HookProcess *newcomer, const HookProcess *settings, Error *error) {
    LOCK_SCOPE(&hooks->lock);

    int r = newcomer->session ? hooks_add_period(hooks, settings, error)
                              : error_set(error, -EALREADY, "it has been attached by its pid");
    if (r < 0)
        return r;

    hooks_uncount_newcomer(hooks, newcomer);
    newcomer->flags = settings->flags;
    newcomer->stack_bytes = settings->stack_bytes;
    newcomer->whole_stack_bytes = settings->whole_stack_bytes;
    newcomer->sample_period_ns = settings->sample_period_ns;
    newcomer->spent_ns = newcomer->touches_spent_ns = 0;
    return 0;
}

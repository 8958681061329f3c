#include "client/ptctl/trigger-options.h"

#include "proto/trigger-spec.h"

static int add(Strings *specs, const char *value, bool slow, Error *error) {
    TriggerSpec spec;

    int r = trigger_spec_parse(value, slow, &spec, error);
    return r >= 0 && strings_add(specs, "%s", value) < 0 ? error_oom(error) : r;
}

int option_on_call(const char *value, void *member, Error *error) {
    return add(&((FunctionSpecs *)member)->on_call, value, false, error);
}

int option_on_slow(const char *value, void *member, Error *error) {
    return add(&((FunctionSpecs *)member)->on_slow, value, true, error);
}

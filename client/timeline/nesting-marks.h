/* The part of nesting.h that follows exceptions, longjmps and switches of context. */
#pragma once

#include "client/timeline/nesting.h"

void nesting_on_throw(Nesting *nesting, const FlowEvent *event);
void nesting_on_landing(Nesting *nesting, const FlowEvent *event);
void nesting_on_jump(Nesting *nesting, const FlowEvent *event);

int nesting_on_suspend(Nesting *nesting, const FlowEvent *event); /* 0 or -ENOMEM. */
void nesting_on_switch(Nesting *nesting, const FlowEvent *event); /* Or a FLOW_NEW_STACK. */

/* For the exit of a context's first call, and for each event while the nesting is then `adrift`. */
void nesting_on_context_end(Nesting *nesting, const FlowEvent *event);
void nesting_find_linked_context(Nesting *nesting, const FlowEvent *event);

/* The part of the stack builder for returns and jumps that break the order of calls. */
#pragma once

#include "client/timeline/stack-builder.h"

/* Each needs an open frame, and the events that outlook_init() needs. */

/* A return to anywhere but the address that the innermost call left behind. */
void on_stray_return(StackBuilder *builder, const FlowEvent *event);

/* A jump that is no tail call. */
void on_stray_jump(StackBuilder *builder, const FlowEvent *event);

/* Looks among the open frames. `role` is that of the function that the event comes from. */
LandingSearch search_stack(StackBuilder *builder, const FlowEvent *event, Role role);

/*
 * Notes that the event was only guessed to land in the innermost frame. Wrong guesses leave frames
 * open for ever, so when there are too many, the outermost of them is taken to be the one.
 */
void mark_guess(StackBuilder *builder, const FlowEvent *event);

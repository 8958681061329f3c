/* The part of the stack builder for when a thread is out of sight, and for when it comes back. */
#pragma once

#include "client/timeline/stack-builder.h"

/* An absence begins with a FLOW_LEAVE, FLOW_UNSEEN or FLOW_GAP, and ends with any event. */
void begin_absence(StackBuilder *builder, const FlowEvent *event);
void end_absence(StackBuilder *builder, const FlowEvent *event);

/* Needs the events that outlook_init() needs. */
void on_resume(StackBuilder *builder, const FlowEvent *event);

/*
 * The functions that the trail engine's budget has switched off. Their earlier calls are in the
 * recording and their later ones are not, so the trail decoder gives each a symbol of its own that
 * is marked `partial`. Other engines' figures for the same function stay whole.
 */
#pragma once

#include "client/trace/trace.h"

/* Fills in the newest process's, from its manifest. */
int switched_off_read(Trace *trace, AddressSpace *space);
void switched_off_clear(Trace *trace);

/* The symbol that is marked `partial` if any process has had this one switched off, or else this.
 */
const Symbol *switched_off_symbol(const Trace *trace, const Symbol *symbol);

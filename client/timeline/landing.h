/*
 * Finds the frame that execution has landed in, when that is not plainly the caller's.
 *
 * A trace holds no stack pointer, and an address can fit many frames: all the levels of a
 * recursion, or every goroutine that waits on a channel. What tells them apart is where the thread
 * returns to afterwards, so the search looks a little way ahead.
 */
#pragma once

#include "client/timeline/branch.h"
#include "client/timeline/contexts.h"

enum { LOOKAHEAD_EVENTS = 256, OUTLOOK_RETURNS = 16 };

/* The coming returns out of the frame that was landed in, out of its caller, and so on. */
typedef struct Outlook {
    const FlowEvent *returns[OUTLOOK_RETURNS];
    size_t count;
} Outlook;

/* `event` must be followed by LOOKAHEAD_EVENTS more, or else by a FLOW_END. */
void outlook_init(Outlook *outlook, Branches *branches, const FlowEvent *event);

/* Why a frame may be the one, weakest first. */
typedef enum Clue {
    CLUE_NONE,
    CLUE_FUNCTION,       /* It is of the same function. */
    CLUE_CALL_SITE,      /* It may have called from there before, as to setjmp. */
    CLUE_RETURN_ADDRESS, /* Its call that is still open returns there. */
} Clue;

typedef struct Landing {
    const Stack *stack; /* NULL if no frame fits. */
    size_t keep;        /* How many of its frames remain. */
    bool deeper;        /* The landing is in a frame further in, which the stack lacks. */
    Clue clue;
    size_t confirmed;  /* How many of the coming returns go where its frames say... */
    bool contradicted; /* ...before one goes elsewhere. */
} Landing;

typedef struct LandingSearch {
    const FlowEvent *event;
    Outlook outlook;
    Clue weakest;    /* The least that will do. */
    bool call_sites; /* Whether they mean anything here. */
    Landing best;    /* Of equals, the first that was found. */
} LandingSearch;

/* Tries every frame but the innermost, from the inside out. */
void landing_search_stack(LandingSearch *search, const Stack *stack);

/* Tries the parked stacks, latest first. Only a return address will do there. */
void landing_search_contexts(LandingSearch *search, const Contexts *contexts);

/*
 * Looks for a parked stack that the coming returns lead into. One that was left by the same calls
 * as the next was resumed by is parked without those frames, which seemed to return.
 */
Landing landing_beyond_contexts(const Outlook *outlook, const Contexts *contexts);

/* How many frames remain if the coming returns lead into one that is open, or else 0. */
size_t landing_by_outlook(const Outlook *outlook, const Stack *stack);

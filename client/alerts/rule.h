/* Rules say which sessions an alert is about, and what is to be done with them. */
#pragma once

#include "client/alerts/alert.h"
#include "proto/control.h"

typedef struct Rule {
    char *name;
    Labels match;

    /* In these, {LABEL} stands for the alert's label. With none, its own labels select. */
    char *session;
    char *pid;
    char *unit;
    char *cgroup;
    char *container;
    Labels session_labels;

    FunctionSpecs functions;
    uint64_t duration_ns;
    bool snapshot; /* As well as arming. A rule with nothing to arm always snapshots. */
} Rule;

typedef ARRAY(Rule) Rules;

void rule_clear(Rule *rule);

/* The first that matches, or else the one that snapshots what the alert's own labels select. */
const Rule *rules_find(const Rules *rules, const Alert *alert);

/* Checks the braces in a value of a rule. */
int rule_check_template(const char *text, Error *error);

typedef ARRAY(Selector) Selectors;

/* The ways to find the alert's sessions, best first. None if it lacks the labels for that. */
int rule_select(const Rule *rule, const Alert *alert, Selectors *ret);
void selectors_clear(Selectors *selectors);

/* Adds slices up by the path that leads to each. Every engine has a root, for all its threads. */
#pragma once

#include "client/report/profile.h"

typedef struct TreeNode TreeNode;

typedef struct TreeKey {
    TreeNode *parent;
    const Symbol *symbol; /* NULL in a root. */
} TreeKey;

struct TreeNode {
    TreeKey key;
    uint64_t calls;
    uint64_t total_ns;
    Away away;
    TreeNode *children, *next; /* Once finished, longest or busiest first. */
    UT_hash_handle hh;
};

static inline uint64_t tree_cpu_ns(const TreeNode *node) {
    return cpu_time_in(node->total_ns, node->away);
}

typedef struct TreeRoot {
    Track track; /* The first of its engine. */
    TreeNode *node;
} TreeRoot;

typedef struct TreeFrame {
    TreeNode *node; /* NULL past the limits, where time stays with the last frame that has one. */
    uint64_t start_ns;
    Away away_before;
    const Symbol *symbol;
} TreeFrame;

/* Walks may recurse. */
enum { TREE_MAX_DEPTH = 512 };

typedef struct CallTree {
    SliceSink sink;
    ARRAY(TreeRoot) roots;
    TreeNode *nodes; /* A hash table of all but the roots. */
    bool by_cpu;     /* Order by time on the CPU, so that idle threads come last. */

    TreeNode *root;
    ARRAY(TreeFrame) stack;
    Away away;
} CallTree;

void call_tree_init(CallTree *tree);
void call_tree_clear(CallTree *tree);

const TreeNode *tree_child(const TreeNode *node, const Symbol *symbol);

/* The node's share is worth a row: `percent` of the whole's time, or of its time on the CPU. */
bool tree_node_matters(const TreeNode *node, const TreeNode *whole, unsigned percent);

#include "client/report/call-tree.h"

#include <utlist.h>

#include "common/text.h"

enum { MAX_NODES = 1 << 20 };

static int begin_track(SliceSink *sink, const Track *track, Error *error) {
    CallTree *tree = CONTAINER_OF(sink, CallTree, sink);

    ARRAY_FOREACH(root, &tree->roots)
        if (streq(root->track.engine, track->engine)) {
            tree->root = root->node;
            return 0;
        }

    tree->root = ARRAY_RESERVE(&tree->roots, 1) < 0 ? NULL : calloc(1, sizeof(TreeNode));
    return tree->root ? ARRAY_PUSH(&tree->roots, (TreeRoot){*track, tree->root}) : error_oom(error);
}

/* NULL past the limits, or without memory. */
static TreeNode *find_or_add(CallTree *tree, TreeKey key) {
    if (!key.parent || tree->stack.count >= TREE_MAX_DEPTH)
        return NULL;

    TreeNode *node = HASH_GET(tree->nodes, key, &key);
    if (node || HASH_COUNT(tree->nodes) == MAX_NODES)
        return node;

    node = HASH_NEW(tree->nodes, key, &key);
    if (node)
        LL_PREPEND(key.parent->children, node);
    return node;
}

static int enter(CallTree *tree, const SliceEvent *slice) {
    TreeNode *parent =
        tree->stack.count ? tree->stack.items[tree->stack.count - 1].node : tree->root;
    TreeNode *node = find_or_add(tree, (TreeKey){parent, slice->symbol});

    if (node)
        node->calls += evidence_is_call(slice->evidence);
    return ARRAY_PUSH(&tree->stack, (TreeFrame){node, slice->time_ns, tree->away, slice->symbol});
}

static void add_time(TreeNode *node, uint64_t total_ns, Away away) {
    node->total_ns += total_ns;
    away_add(&node->away, away);
}

static void leave(CallTree *tree, uint64_t time_ns) {
    const TreeFrame *frame = &tree->stack.items[--tree->stack.count];
    uint64_t duration_ns = time_ns - frame->start_ns;

    if (frame->symbol->kind == SYMBOL_STATE)
        away_add(&tree->away, (Away){symbol_is_off_cpu(frame->symbol) ? duration_ns : 0,
                                     symbol_is_unknown(frame->symbol) ? duration_ns : 0});
    if (frame->node)
        add_time(frame->node, duration_ns, away_since(tree->away, frame->away_before));
    if (tree->stack.count == 0)
        add_time(tree->root, duration_ns, away_since(tree->away, frame->away_before));
}

static int add_slices(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    CallTree *tree = CONTAINER_OF(sink, CallTree, sink);

    for (const SliceEvent *slice = slices; slice < slices + count; slice++)
        if (slice->kind == SLICE_END && tree->stack.count > 0)
            leave(tree, slice->time_ns);
        else if (slice->kind == SLICE_BEGIN && enter(tree, slice) < 0)
            return error_oom(error);
    return 0;
}

static int longest_first(const TreeNode *a, const TreeNode *b) {
    return COMPARE(b->total_ns, a->total_ns) ?: strcmp(a->key.symbol->name, b->key.symbol->name);
}

static int busiest_first(const TreeNode *a, const TreeNode *b) {
    return COMPARE(tree_cpu_ns(b), tree_cpu_ns(a)) ?: longest_first(a, b);
}

static void sort_below(TreeNode *node, int (*compare)(const TreeNode *, const TreeNode *)) {
    LL_SORT(node->children, compare);
    for (TreeNode *child = node->children; child; child = child->next)
        sort_below(child, compare);
}

static int finish(SliceSink *sink, _unused_ Error *error) {
    CallTree *tree = CONTAINER_OF(sink, CallTree, sink);

    ARRAY_FOREACH(root, &tree->roots)
        sort_below(root->node, tree->by_cpu ? busiest_first : longest_first);
    return 0;
}

void call_tree_init(CallTree *tree) {
    *tree = (CallTree){.sink = {begin_track, add_slices, finish}};
}

void call_tree_clear(CallTree *tree) {
    HASH_FREE(tree->nodes);
    ARRAY_FOREACH(root, &tree->roots)
        free(root->node);
    array_clear(&tree->roots);
    array_clear(&tree->stack);
}

const TreeNode *tree_child(const TreeNode *node, const Symbol *symbol) {
    const TreeNode *child = node->children;

    while (child && child->key.symbol != symbol)
        child = child->next;
    return child;
}

bool tree_node_matters(const TreeNode *node, const TreeNode *whole, unsigned percent) {
    uint64_t cpu_ns = tree_cpu_ns(node), whole_cpu_ns = tree_cpu_ns(whole);

    return node->total_ns >= whole->total_ns / 100 * percent ||
           (cpu_ns > 0 && cpu_ns >= whole_cpu_ns / 100 * percent);
}

#include "client/report/text.h"

enum { FOCUS_LEAST_PERCENT = 2, MOST_INDENT = 60 };

/* Deeper levels would push the names off the line, so they are numbered instead. */
static void put_indent(Screen *screen, size_t depth) {
    size_t most = MIN(screen_room(screen) / 3, MOST_INDENT) / 2;

    screen_put(screen, STYLE_PLAIN, "  %*s", 2 * (int)MIN(depth, most), "");
    if (depth > most)
        screen_put(screen, STYLE_FAINT, "%zu ", depth);
}

/* Just how Go put a thread to sleep is worth no rows. */
static bool is_idle(const TreeNode *node) {
    return node->key.symbol && symbol_is_go_idling(node->key.symbol) &&
           node->away.off_cpu_ns >= node->total_ns - node->total_ns / 10;
}

static const char *rival_among_siblings(const TreeNode *node) {
    Rivalry rivalry = rivalry_for(node->key.symbol->name);

    for (const TreeNode *other = node->key.parent ? node->key.parent->children : NULL; other;
         other = other->next)
        if (!rivalry_consider(&rivalry, other->key.symbol->name))
            break;
    return rivalry.rival;
}

static void print_branch(Screen *screen, const Trace *trace, const TreeRoot *root,
                         const TreeNode *node, size_t depth) {
    TimeQuality quality = root->track.time_quality;

    for (node = node->children; node; node = node->next) {
        if (!tree_node_matters(node, root->node, TREE_LEAST_PERCENT))
            continue;

        put_time(screen, STYLE_PLAIN, quality, tree_cpu_ns(node));
        if (!trace->off_cpu_unknown)
            put_time(screen, STYLE_PLAIN, quality, node->away.off_cpu_ns);
        if (quality != TIME_SAMPLED)
            put_count(screen, STYLE_PLAIN, node->calls);
        put_indent(screen, depth);
        put_function(screen, STYLE_PLAIN, node->key.symbol, rival_among_siblings(node));
        screen_end_line(screen);
        if (!is_idle(node))
            print_branch(screen, trace, root, node, depth + 1);
    }
}

void print_tree(Screen *screen, const Trace *trace, const TreeRoot *root) {
    screen_end_line(screen);
    put_heading(screen, trace->off_cpu_unknown ? "TOTAL" : "ON CPU");
    if (!trace->off_cpu_unknown)
        put_heading(screen, "OFF CPU");
    if (root->track.time_quality != TIME_SAMPLED)
        put_heading(screen, "CALLS");
    screen_put_line(screen, STYLE_HEADING, "  CALL TREE, WITHOUT ROWS UNDER %d%%",
                    TREE_LEAST_PERCENT);
    print_branch(screen, trace, root, root->node, 0);
}

static void put_callers(Screen *screen, const TreeNode *node) {
    const Symbol *path[PATH_FRAMES];
    size_t count = 0;

    for (; node->key.symbol && count < ELEMENTSOF(path); node = node->key.parent)
        path[count++] = node->key.symbol;
    put_path(screen, path, count, node->key.symbol);
    screen_end_line(screen);
}

static void put_share(Screen *screen, Style style, const CloseUp *close_up, const TreeNode *node) {
    TimeQuality quality = close_up->span.track.time_quality;

    /* The call itself may be cut a little by its span, and then has no entry. */
    put_time(screen, style, quality, node ? node->total_ns : 0);
    if (quality != TIME_SAMPLED)
        put_count(screen, style, !node ? 0 : node == close_up->node ? 1 : node->calls);
}

/* Samples show frames that the other call's engine lacks, so `around` can lag behind. */
static void print_compared(Screen *screen, const Focus *focus, const TreeNode *node,
                           const TreeNode *typical, const TreeNode *around, size_t depth) {
    const TreeNode *whole = focus->offender.node;
    uint64_t usual_ns = typical ? typical->total_ns : 0;
    Style style = node->total_ns > usual_ns + whole->total_ns / 2 ? STYLE_WORSE : STYLE_PLAIN;

    if (node->key.symbol) {
        put_share(screen, style, &focus->offender, node);
        if (focus->typical.node)
            put_share(screen, STYLE_PLAIN, &focus->typical, typical);
        put_indent(screen, depth++);
        put_function(screen, style, node->key.symbol, rival_among_siblings(node));
        screen_end_line(screen);
    }

    if (is_idle(node))
        return;

    around = typical ?: around;
    for (const TreeNode *child = node->children; child; child = child->next) {
        const TreeNode *match = around ? tree_child(around, child->key.symbol) : NULL;

        if (child->total_ns >= whole->total_ns / 100 * FOCUS_LEAST_PERCENT ||
            (match && match->total_ns >= focus->typical.node->total_ns / 10))
            print_compared(screen, focus, child, match, around, depth);
    }
}

static void put_share_heading(Screen *screen, const CloseUp *close_up, const char *heading) {
    put_heading(screen, heading);
    if (close_up->span.track.time_quality != TIME_SAMPLED)
        put_heading(screen, "CALLS");
}

static void introduce(Screen *screen, const Focus *focus, const char *what, const Span *span) {
    const ManifestTrigger *hit = &focus->trace->manifest.trigger;
    const ManifestThread *thread = span->track.thread->info;
    uint64_t shown_ns = span->to_ns - span->from_ns;

    screen_end_line(screen);
    screen_wrap(screen, 0, STYLE_HEADING, "%s", what);
    screen_wrap(screen, 0, STYLE_PLAIN, " in thread %d (%s)", thread->tid, thread->name ?: "");
    if (span->track.time_quality == TIME_SAMPLED)
        screen_wrap(screen, 0, STYLE_PLAIN, ", estimated from samples");
    if (hit->kind == TRIGGER_SLOW && shown_ns < hit->duration_ns - hit->duration_ns / 10)
        screen_wrap(screen, 0, STYLE_PLAIN, "; the rings hold only %s of it",
                    format_duration(shown_ns).text);
    screen_end_line(screen);
}

static bool enters_go_scheduler(const TreeNode *node) {
    for (const TreeNode *child = node->children; child; child = child->next)
        if (symbol_is_go_idling(child->key.symbol) || enters_go_scheduler(child))
            return true;
    return false;
}

static void print_offender(Screen *screen, const Focus *focus, const Verdict *verdict) {
    const CloseUp *offender = &focus->offender, *typical = &focus->typical;
    const TreeNode *callers = offender->node->key.parent;

    introduce(screen, focus, "The call that fired the trigger,", &offender->span);
    if (callers && callers->key.symbol) {
        screen_put(screen, STYLE_PLAIN, "Called by ");
        put_callers(screen, callers);
    }
    if (typical->node)
        screen_say(screen, STYLE_PLAIN, "The typical call is the median of %zu other%s.",
                   focus->other_calls, plural(focus->other_calls));
    if (verdict->goroutines.parked_looks > 0 || enters_go_scheduler(offender->tree.root))
        screen_say(screen, STYLE_PLAIN,
                   "Its goroutine was parked, as for a lock, a channel, a sleep or I/O. The rows "
                   "lack that time, or show what its thread did meanwhile.");

    screen_end_line(screen);
    put_share_heading(screen, offender, "THIS");
    if (typical->node)
        put_share_heading(screen, typical, "TYPICAL");
    screen_put_line(screen, STYLE_HEADING, "  FUNCTION");

    bool same = typical->node && typical->node->key.symbol == offender->node->key.symbol;
    print_compared(screen, focus, offender->node, same ? typical->node : NULL, typical->node, 0);
}

void print_focus(Screen *screen, const Focus *focus, const Verdict *verdict) {
    if (focus->offender.node) {
        print_offender(screen, focus, verdict);
    } else if (focus->last_place.node && focus->trace->manifest.trigger.kind != TRIGGER_STALL) {
        introduce(screen, focus, "The last call before that,", &focus->last_place.span);
        screen_put(screen, STYLE_PLAIN, "  ");
        put_callers(screen, focus->last_place.node);
    } else if (focus->trace->manifest.trigger.kind == TRIGGER_SLOW) {
        screen_end_line(screen);
        screen_say(screen, STYLE_PLAIN, "The rings hold nothing of that call.");
    }
}

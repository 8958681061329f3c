#include "daemon/process/layout.h"

#include <search.h>

typedef struct Piece {
    uint64_t start, end;
    size_t index;
} Piece;

/* Ranges that overlap count as equal, so a search finds one that does. */
static int compare_pieces(const void *a, const void *b) {
    const Piece *left = a, *right = b;

    return (left->start >= right->end) - (left->end <= right->start);
}

static Piece *find_piece(const Layout *layout, uint64_t start, uint64_t end) {
    Piece **node =
        start < end ? tfind(&(Piece){start, end}, &layout->pieces, compare_pieces) : NULL;

    return node ? *node : NULL;
}

static int add_piece(Layout *layout, Piece value) {
    if (value.start >= value.end)
        return 0;

    Piece *piece = malloc(sizeof(*piece));
    if (piece)
        *piece = value;
    if (piece && tsearch(piece, &layout->pieces, compare_pieces))
        return 0;
    free(piece);
    return -ENOMEM;
}

void layout_clear(Layout *layout) {
    tdestroy(TAKE_PTR(layout->pieces), free);
}

int layout_add(Layout *layout, size_t index) {
    Piece added = {layout->mappings->items[index].start, layout->mappings->items[index].end, index};

    for (Piece *found; (found = find_piece(layout, added.start, added.end));) {
        _cleanup_free_ Piece *below = found;

        tdelete(below, &layout->pieces, compare_pieces);
        if (add_piece(layout, (Piece){below->start, added.start, below->index}) < 0 ||
            add_piece(layout, (Piece){added.end, below->end, below->index}) < 0)
            return -ENOMEM;
    }
    return add_piece(layout, added);
}

void layout_visit(const Layout *layout, uint64_t start, uint64_t end, MappingVisitor *visit,
                  void *context) {
    for (const Piece *piece; (piece = find_piece(layout, start, end)); start = piece->end) {
        layout_visit(layout, start, piece->start, visit, context);
        visit(&layout->mappings->items[piece->index], context);
    }
}

static void keep_latest(Mapping *mapping, void *context) {
    Mapping **latest = context;

    if (!*latest || mapping->since_ns > (*latest)->since_ns)
        *latest = mapping;
}

Mapping *layout_latest(const Layout *layout, const Mapping *mapping) {
    Mapping *latest = NULL;

    layout_visit(layout, mapping->start, mapping->end, keep_latest, &latest);
    return latest;
}

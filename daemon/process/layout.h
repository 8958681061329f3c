/* Which of many overlapping mappings lies on top at each address. */
#pragma once

#include "proto/mapping.h"

/* It refers to mappings by their index, so the list may grow. Zeroed but for that, it is empty. */
typedef struct Layout {
    Mappings *mappings;
    void *pieces; /* A search tree of ranges that do not overlap. */
} Layout;

void layout_clear(Layout *layout);

/* Lays a mapping over the others. */
int layout_add(Layout *layout, size_t index);

/* Calls `visit` for each mapping that shows within the range, once for each piece of it. */
typedef void MappingVisitor(Mapping *mapping, void *context);
void layout_visit(const Layout *layout, uint64_t start, uint64_t end, MappingVisitor *visit,
                  void *context);

/* The latest of those that show where `mapping` would lie, or NULL. */
Mapping *layout_latest(const Layout *layout, const Mapping *mapping);

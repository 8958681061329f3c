/* The JSON that the page's scripts draw from. script/types.d.ts describes it. */
#pragma once

#include "client/export/page/sketch.h"
#include "client/report/json-document.h"
#include "client/report/report.h"

/* data-timeline.c. NULL without memory. */
json_object *timeline_to_json(const Report *report, const Sketch *sketch);

/* data-tables.c: the first rows of the report's tables. NULL without memory. */
json_object *tables_to_json(const Report *report);

/* Someone else's name, printable and of bounded length. */
void add_shown_name(Document *document, json_object *parent, const char *key, const char *name);

#include "client/export/page/page.h"

#include "client/export/page/data.h"
#include "client/export/page/markup.h"
#include "client/export/page/prose.h"
#include "client/timeline/timeline.h"
#include "common/text.h"

#define SLOT_START "<!--slot "
#define SLOT_END "-->"

enum { MAX_PAGE_BYTES = 4900 * 1000 };

extern const char page_template[]; /* From embed.sh. */

typedef struct Page {
    Report report;
    Highlights highlights;
    Sketch sketch;
    json_object *tables;
    char *text;
    size_t size;
} Page;

static void page_clear(Page *page) {
    free(page->text);
    json_object_put(page->tables);
    sketch_clear(&page->sketch);
    highlights_clear(&page->highlights);
    report_clear(&page->report);
}

static int fill_slot(const Page *page, const char *slot, FILE *out) {
    static const struct {
        const char *name;
        ProseWriter *write;
    } writers[] = {
        {"title", prose_title},   {"facts", prose_facts},           {"verdict", prose_verdict},
        {"alert", prose_alert},   {"coarsening", prose_coarsening}, {"notes", prose_notes},
        {"report", prose_report},
    };

    for (size_t i = 0; i < ELEMENTSOF(writers); i++)
        if (skip_prefix(slot, writers[i].name))
            return writers[i].write(out, &page->report, &page->sketch);
    if (skip_prefix(slot, "tables"))
        return markup_json(out, page->tables);

    _cleanup_json_ json_object *timeline = timeline_to_json(&page->report, &page->sketch);
    return markup_json(out, timeline);
}

/* Replaces the page's text. 0 or -ENOMEM. */
static int render(Page *page) {
    const char *rest = page_template;
    int r = 0;

    free(TAKE_PTR(page->text));
    FILE *out = open_memstream(&page->text, &page->size);
    if (!out)
        return -ENOMEM;

    for (const char *slot; r >= 0 && (slot = strstr(rest, SLOT_START));) {
        fwrite(rest, 1, (size_t)(slot - rest), out);
        r = fill_slot(page, slot + strlen(SLOT_START), out);
        rest = strstr(slot, SLOT_END) + strlen(SLOT_END);
    }
    fputs(rest, out);

    bool has_failed = r < 0 || ferror(out);
    return fclose(out) != 0 || has_failed ? -ENOMEM : 0;
}

/* The sketch limits its pieces, but only writing them shows how many bytes their stacks take. */
static int render_within_limit(Page *page) {
    int r;

    while ((r = render(page)) >= 0 && page->size > MAX_PAGE_BYTES)
        if ((r = sketch_shrink(&page->sketch)) <= 0)
            break;
    return r;
}

/* The verdict says where the detail must stay, so this has to be a second pass. */
static int draw_sketch(Page *page, Trace *trace, Error *error) {
    size_t warning_count = trace->warnings.count;

    if (highlights_list(trace, &page->report.verdict, &page->highlights) < 0 ||
        sketch_init(&page->sketch, trace, &page->highlights) < 0)
        return error_oom(error);

    /* --thread has taken threads out by now, which would change what a relative time means. */
    if (trace->options.from.anchor != NOT_GIVEN)
        trace->options.from = (Moment){ON_CLOCK, trace->window.from_ns};
    if (trace->options.to.anchor != NOT_GIVEN)
        trace->options.to = (Moment){ON_CLOCK, trace->window.to_ns};

    int r = timeline_write(trace, &page->sketch.sink, error);
    while (trace->warnings.count > warning_count) /* The first pass gave the same ones. */
        free(trace->warnings.items[--trace->warnings.count]);
    return r;
}

int page_export(Trace *trace, Output *output, Error *error) {
    _cleanup_(page_clear) Page page = {0};

    report_init(&page.report, trace, false);
    int r = report_build(&page.report, error);
    if (r >= 0)
        r = draw_sketch(&page, trace, error);
    if (r < 0)
        return r;

    page.tables = tables_to_json(&page.report);
    if (render_within_limit(&page) < 0 || buffer_append(&output->buffer, page.text, page.size) < 0)
        return error_oom(error);
    return output_commit(output, error);
}

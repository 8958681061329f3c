/* Which CPython a binary is, and how that version lays out its structures on x86-64. */
#include <stdio.h>

#include "common/runtimes/exports.h"
#include "common/runtimes/python/internal.h"

// clang-format off
static const PythonLayout layouts[] = {
    {11, {[RUNTIME_INTERPRETER] = 48, [RUNTIME_GIL] = 360, [INTERPRETER_THREADS] = 16,
          [THREAD_ID] = 152, [THREAD_TID] = 160, [THREAD_FRAME] = 56, [THREAD_HAS_CFRAME] = 1,
          [CFRAME_FRAME] = 8, [CFRAME_PREVIOUS] = 16,
          [CODE_FIRST_LINE] = 72},
     .instructions = 184, .ascii_text = 48, .unicode_text = 72, .before_with = 53},
    {12, {[RUNTIME_INTERPRETER] = 48, [INTERPRETER_GIL] = 384, [INTERPRETER_THREADS] = 72,
          [THREAD_ID] = 136, [THREAD_TID] = 144, [THREAD_FRAME] = 56, [THREAD_HAS_CFRAME] = 1,
          [CFRAME_FRAME] = 0,
          [CODE_FIRST_LINE] = 68},
     .instructions = 192, .ascii_text = 40, .unicode_text = 56, .before_with = 53},
    {13, {[RUNTIME_INTERPRETER] = 640, [INTERPRETER_GIL] = 16, [INTERPRETER_THREADS] = 7344,
          [THREAD_ID] = 152, [THREAD_TID] = 160, [THREAD_FRAME] = 72,
          [CODE_FIRST_LINE] = 68},
     .instructions = 200, .ascii_text = 40, .unicode_text = 56, .before_with = 2},
};
// clang-format on

/* Layouts change until a version's first release, so no alpha, beta or candidate is known. */
static bool is_final(uint64_t version) {
    return (version & 0xf0) == 0xf0;
}

const PythonLayout *python_layout(uint64_t version) {
    for (size_t i = 0; is_final(version) && i < ELEMENTSOF(layouts); i++)
        if (version >> 16 == (3U << 8 | layouts[i].minor))
            return &layouts[i];
    return NULL;
}

bool python_recognise(Bytes file, RuntimeBinary *ret) {
    enum { EVALUATE, VERSION, STATE, FREE_THREADED, EXPORTS };
    Export exports[EXPORTS] = {
        {"PyEval_EvalCode"}, {"Py_Version"}, {"_PyRuntime"}, {"_Py_DecRefShared"}};
    Cursor cursor = cursor_over(file);

    exports_find(file, exports, EXPORTS);
    if (!exports[EVALUATE].offset)
        return false;

    cursor_skip(&cursor, exports[VERSION].offset);
    uint32_t version = exports[VERSION].offset ? cursor_u32(&cursor) : 0;
    if (version)
        snprintf(ret->name, sizeof(ret->name), "%sPython %u.%u.%u%s",
                 exports[FREE_THREADED].address ? "free-threaded " : "", version >> 24,
                 version >> 16 & 0xff, version >> 8 & 0xff,
                 is_final(version) ? "" : " (pre-release)");
    else
        snprintf(ret->name, sizeof(ret->name), "Python before 3.11");

    if (!python_layout(version) || !exports[STATE].address || exports[FREE_THREADED].address)
        ret->advice = "run it with an ordinary build of CPython 3.11 to 3.13, or from 3.12 on with "
                      "-X perf";
    ret->code_address = exports[EVALUATE].address;
    ret->code_offset = exports[EVALUATE].offset;
    ret->version = version;
    ret->version_address = exports[VERSION].address;
    ret->state_address = exports[STATE].address;
    return true;
}

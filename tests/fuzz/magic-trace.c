/* magic-trace's setup.sexp and then its sideband.bin, around a fixed scrap of PT. */
#include "client/source/magic-trace-setup.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char pt[] =
        "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82" /* PSB */
        "\x19\x00\x10\x00\x00\x00\x00\x00"                                 /* TSC */
        "\x99\x01\x02\x23"                                                 /* MODE.Exec, PSBEND */
        "\x51\x00\x10\x40\x00\x06"; /* TIP.PGE 0x401000, TNT */
    _cleanup_(magic_setup_clear) MagicSetup setup = {0};
    Bytes input = {data, size};

    /* From the heap as well, since ASan does not see past the end of a mapped file. */
    REQUIRE(magic_setup_parse(input, &setup) >= 0);

    fuzz_write(PT_FILE, (Bytes){(const uint8_t *)pt, sizeof(pt) - 1});
    fuzz_write("setup.sexp", fuzz_next_part(&input));
    fuzz_write(SIDEBAND_FILE, input);
    fuzz_source(fuzz_directory());
    return 0;
}

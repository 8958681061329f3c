/* The names by which a trigger finds a function. */
#include "common/symbols/function-names.h"
#include "tests/support/support.h"

SUITE(function_names);

#define WORK "_ZN4shop4workEj"
#define TOTAL "_ZN4shop5totalIiEET_S1_"

Test(function_names, match_in_each_spelling) {
    static const struct {
        const char *symbol, *name;
        bool matches;
    } cases[] = {
        {"parse", "parse", true},
        {"parse", "", false},
        {"parse_all", "parse", false},
        {"parse.constprop.0.isra.0", "parse", true},
        {"parse.cold", "parse", false},
        {"parse.part.0", "parse", false},
        {WORK, WORK, true},
        {WORK, "shop::work", true},
        {WORK, "shop::work( unsigned int )", true},
        {WORK, "shop::work(int)", false},
        {WORK, "work", false},
        {WORK ".isra.0", "shop::work", true},
        {WORK ".cold", "shop::work", false},
        {TOTAL, "shop::total", true},
        {TOTAL, "shop::total<int>", true},
        {TOTAL, "shop::total<double>", false},
        {"_ZNK4shop4Cart4sizeEv", "shop::Cart::size", true},
        {"_ZN4shop4CartclEv", "shop::Cart::operator()", true},
        {"_ZN4shop4nameB5cxx11Ev", "shop::name", true},
        {"_ZN12_GLOBAL__N_14stepEv", "(anonymous namespace)::step", true},
        {"_ZN4shop5total17h0123456789abcdefE", "shop::total", true},
        {"_RNvCs1234_4shop5total", "shop::total", true},
        {"_RINvCs1234_4shop5totalmE", "shop::total", true},
        {"_RINvCs1234_4shop5totalmE", "shop::total::<u32>", true},
        {"main.(*Cart).Add", "main.(*Cart).Add", true},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        cr_expect_eq(function_match(cases[i].symbol, cases[i].name) == MATCH_WHOLE,
                     cases[i].matches, "%s and %s", cases[i].symbol, cases[i].name);
}

Test(function_names, know_the_other_pieces_of_a_function) {
    static const struct {
        const char *symbol, *name;
        FunctionMatch match;
    } cases[] = {
        {"open@@GLIBC_2.2.5", "open", MATCH_WHOLE},
        {"parse.part.0", "parse", MATCH_PART},
        {"parse.part.0.isra.0", "parse", MATCH_PART},
        {"parse.part.0.cold", "parse", MATCH_NONE},
        {"parse_all.part.0", "parse", MATCH_NONE},
        {WORK ".part.0", "shop::work", MATCH_PART},
        {"_Z5servePZ5serveiE15_Z5servei.Frame.actor", "serve", MATCH_COROUTINE},
        {"_Z5servePZ5serveiE15_Z5servei.Frame.actor", "serve(int)", MATCH_COROUTINE},
        {"_Z5servePZ5serveiE15_Z5servei.Frame.destroy", "serve", MATCH_NONE},
        {WORK ".resume", "shop::work", MATCH_COROUTINE},
        {"_ZN4shop5total28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE", "shop::total",
         MATCH_CLOSURE},
        {"_RNCNvCs1234_4shop5total0B3_", "shop::total", MATCH_CLOSURE},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        cr_expect_eq(function_match(cases[i].symbol, cases[i].name), cases[i].match, "%s and %s",
                     cases[i].symbol, cases[i].name);
}

static const char *near_to(const char *name) {
    static const char *const symbols[] = {"ftok",    "brk",     WORK,    (WORK ".cold"),  "parse_a",
                                          "parse_b", "parse_c", "parse", "handle_request"};
    NearNames near = {0};
    const char *list = "";

    for (size_t i = 0; i < ELEMENTSOF(symbols); i++)
        function_offer_as_near(symbols[i], name, &near);
    for (size_t i = 0; i < MAX_NEAR_NAMES && *near.items[i].text; i++)
        list = format("%s%s%s", list, i ? " " : "", near.items[i].text);
    return list;
}

Test(function_names, near_ones_come_nearest_first) {
    cr_expect_str_eq(near_to("wrok"), "shop::work");
    cr_expect_str_eq(near_to("shop::wokr(int)"), "shop::work");
    cr_expect_str_eq(near_to("HandleRequest"), "handle_request");
    cr_expect_str_eq(near_to("request"), "handle_request");
    cr_expect_str_eq(near_to("Parse"), "parse parse_a parse_b");
    cr_expect_str_eq(near_to("zebra"), "");
    cr_expect_str_eq(near_to(format("%01000d", 0)), "");
}

#include "client/report/short-name.h"

#include "tests/support/support.h"

SUITE(short_name);

/* A row of 110 columns, of which one may be odd. */
static const char *row(int odd) {
    const char *name = "Row<Column<0>";

    for (int i = 1; i < 110; i++)
        name = format("%s, Column<%d>", name, i == odd ? 999 : i);
    return format("%s >::scan", name);
}

Test(short_name, a_short_name_or_one_without_brackets_stays) {
    const char *plain = format("%0200d", 0);

    cr_assert_str_eq(short_name("std::vector<int>::push_back"), "std::vector<int>::push_back");
    cr_assert_eq(short_name(plain), plain);
}

Test(short_name, brackets_are_emptied_from_the_inside) {
    cr_assert_str_eq(short_name(row(0)), "Row<...>::scan");
    cr_assert_str_eq(
        short_name(
            "Cache<std::basic_string<char, std::char_traits<char>, std::allocator<char> >, int>::get"),
        "Cache<std::basic_string<...>, int>::get");
}

Test(short_name, an_operator_is_no_bracket) {
    cr_assert_str_eq(short_name(format("Log<%070d>::operator<<", 0)), "Log<...>::operator<<");
    cr_assert_str_eq(short_name(format("Ptr<%070d>::operator->", 0)), "Ptr<...>::operator->");
}

Test(short_name, what_tells_two_apart_stays) {
    Rivalry rivalry = rivalry_for(row(70));
    ShortName buffer;

    rivalry_consider(&rivalry, row(70));
    rivalry_consider(&rivalry, "Row<Column<0>, Column<1> >::other");
    cr_assert_null(rivalry.rival);

    rivalry_consider(&rivalry, row(0));
    cr_assert_str_eq(name_shorten(row(70), rivalry.rival, &buffer),
                     "Row<..., Column<999>, ...>::scan");
    cr_assert_str_eq(name_shorten(row(0), row(70), &buffer), "Row<..., Column<70>, ...>::scan");
}

/* The names that the compilers in tests/system/names.c do not make. */
#include "common/symbols/demangle.h"

#include "tests/support/support.h"

SUITE(demangle);

Test(demangle, rare_forms) {
    static const char *const cases[][2] = {
        {"_ZN4shop5totalEi.isra.0.cold", "shop::total(int).isra.0.cold"},
        {"_Z5servePZ5serveiE15_Z5servei.Frame.actor.cold",
         "serve(serve(int)::_Z5servei.Frame*).actor.cold"},
        {"_Znwm@@GLIBCXX_3.4", "operator new(unsigned long)@@GLIBCXX_3.4"},
        {"_ZN4shop5total17h0123456789abcdefE.llvm.42", "shop::total"},
        {"camlStdlib__List.map_482", "Stdlib.List.map"},
        {"camlShop.fun_12", "Shop.fun_12"},
        {"camlShop__have_fun_12", "Shop.have_fun"},
        {"camlShop__entry", "Shop.entry"},
    };
    Demangled buffer;

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        cr_assert_str_eq(demangle(cases[i][0], &buffer), cases[i][1]);
}

Test(demangle, other_names_stay) {
    Demangled buffer;

    for (const char *const *name =
             ARGV("", "i", "main", "_Z", "_ZN4sho", "_R", "caml", "caml_call_gc", "camlCase");
         *name; name++)
        cr_assert_eq(demangle(*name, &buffer), *name, "%s", *name);
}

Test(demangle, a_name_that_doubles_at_each_step_stays) {
    const char *name = "_Z1f1AIiE", *steps = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY";
    Demangled buffer;

    for (const char *step = steps; *step; step++) {
        if (step == steps + 1)
            cr_assert_str_eq(demangle(name, &buffer), "f(A<int>, A<A<int>, A<int> >)");
        name = format("%sS_IS%c_S%c_E", name, *step, *step);
    }
    cr_assert_eq(demangle(name, &buffer), name);
}

Test(demangle, a_name_of_over_a_kilobyte_is_demangled) {
    const char *name = "_Z1f";
    Demangled buffer;

    for (int i = 0; i < 300; i++)
        name = format("%s3Row", name);
    cr_assert_eq(strlen(demangle(name, &buffer)), strlen("f()") + 300 * strlen("Row, ") - 2);
}

Test(demangle, the_deepest_name_fits_the_stack) {
    char name[4096] = "_Z1f";
    Demangled buffer;

    memset(name + 4, 'P', sizeof(name) - 6);
    name[sizeof(name) - 2] = 'i';
    cr_assert_eq(demangle(name, &buffer), name);
}

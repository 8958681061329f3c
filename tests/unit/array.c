#include "tests/support/support.h"

SUITE(array);

static int cleared;

static void note_cleared(const int *item) {
    cleared = cleared * 10 + *item;
}

Test(array, a_bounded_list_gives_up_its_oldest_items) {
    _cleanup_(array_clear) ARRAY(int) list = {0};

    for (int i = 1; i <= 5; i++) {
        cr_assert_eq(ARRAY_RESERVE_BOUNDED(&list, 3, note_cleared), 0);
        cr_assert_lt(list.count, list.capacity);
        list.items[list.count++] = i;
    }
    cr_assert_eq(cleared, 12);
    cr_assert_eq(list.count, 3);
    cr_assert_arr_eq(list.items, ((int[]){3, 4, 5}), 3 * sizeof(int));
}

Test(array, find_gives_the_first_match_or_null) {
    struct {
        int *items;
        size_t count;
    } numbers = {(int[]){1, 4, 6}, 3}, none = {0};

    cr_assert_eq(ARRAY_FIND(number, &numbers, *number % 2 == 0), &numbers.items[1]);
    cr_assert_null(ARRAY_FIND(number, &numbers, *number > 6));
    cr_assert_null(ARRAY_FIND(number, &none, *number > 0));
}

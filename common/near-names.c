#include "common/near-names.h"

#include "common/text.h"

void near_names_add(NearNames *near, uint32_t distance, const char *text) {
    size_t place = 0;

    for (size_t i = 0; i < MAX_NEAR_NAMES && *near->items[i].text; i++) {
        if (streq(near->items[i].text, text))
            return;
        place += near->items[i].distance <= distance;
    }
    if (place == MAX_NEAR_NAMES)
        return;

    memmove(&near->items[place + 1], &near->items[place],
            (MAX_NEAR_NAMES - 1 - place) * sizeof(*near->items));
    near->items[place].distance = distance;
    snprintf(near->items[place].text, sizeof(near->items[place].text), "%s", text);
}

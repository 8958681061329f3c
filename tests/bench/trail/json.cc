/* Has nlohmann JSON build, print, parse and walk a document in each round. */
#include <nlohmann/json.hpp>

#include "rounds.h"

using nlohmann::json;

enum { USERS = 200 };

extern "C" __attribute__((noinline)) void top_level(void) {
    json users = json::array();
    int ids = 0;

    for (int i = 0; i < USERS; i++)
        users.push_back({{"id", i},
                         {"name", "user " + std::to_string(i * 7919 % 1000)},
                         {"score", i / 7.0},
                         {"tags", {"new", "paid"}}});
    for (const json &user : json::parse(users.dump()))
        ids += user.at("id").get<int>();
    if (ids != USERS * (USERS - 1) / 2)
        abort();
}

int main(int argc, char **argv) {
    return run_rounds(argc, argv, top_level);
}

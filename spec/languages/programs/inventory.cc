/* Work for the standard library, most of which the compiler inlines. */
#include <algorithm>
#include <cstdlib>
#include <map>
#include <numeric>
#include <string>
#include <unordered_map>
#include <vector>

namespace inventory
{
struct Item {
    std::string name;
    unsigned price;
};

static inline unsigned next_random(unsigned &state)
{
    return (state = state * 1664525 + 1013904223) >> 8;
}

__attribute__((noinline)) unsigned total(const std::vector<Item> &items)
{
    std::map<unsigned, unsigned> by_price;

    for (const Item &item : items)
        by_price[item.price % 512] += item.name.size();
    return std::accumulate(by_price.begin(), by_price.end(), 0U,
                           [](unsigned sum, const auto &pair) { return sum + pair.second; });
}

__attribute__((noinline)) unsigned total(const std::vector<Item> &items, unsigned limit)
{
    std::unordered_map<std::string, unsigned> by_name;

    for (const Item &item : items)
        by_name[item.name] += std::min(item.price, limit);
    return by_name.size();
}

__attribute__((noinline)) unsigned audit(unsigned &state)
{
    /* A class in a function, whose methods DWARF describes inside that function. */
    struct Clerk {
        __attribute__((noinline)) static Item make(unsigned &seed)
        {
            return {std::to_string(next_random(seed) % 700), next_random(seed)};
        }
    };
    std::vector<Item> items;

    for (int i = 0; i < 2000; i++)
        items.push_back(Clerk::make(state)); // NOLINT(performance-*): growing is work to name
    std::sort(items.begin(), items.end(),
              [](const Item &a, const Item &b) { return a.price < b.price; });
    return total(items) + total(items, 1000);
}
} // namespace inventory

int main(int count, char **arguments)
{
    unsigned state = 1, sum = 0;

    for (long rounds = count > 1 ? strtol(arguments[1], nullptr, 10) : 300; rounds--;)
        sum += inventory::audit(state);
    return sum == 0;
}

// Does 1000 FLOPs, in destructors and in handlers of exceptions.
#include "scenario.h"

#include <stdexcept>

namespace
{
struct Guard {
    ~Guard()
    {
        add_times(1);
    }
};

[[gnu::noinline]] void descend(int depth)
{
    Guard guard;
    if (depth == 1)
        throw std::runtime_error("deep");
    if (depth > 1)
        descend(depth - 1);
}
} // namespace

int main()
{
    for (int i = 0; i < 100; i++) {
        try {
            descend(5);
        } catch (const std::exception &error) {
            CHECK(strcmp(error.what(), "deep") == 0);
            add_times(5);
        }
    }
}

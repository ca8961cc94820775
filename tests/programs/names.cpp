#include "spin.h"

namespace physics
{
template <typename Real> struct Solver {
    INLINED void relax(double seconds)
    {
        SPIN(seconds);
    }

    DISTINCT void step(double seconds) const
    {
        relax(seconds);
    }
};
} // namespace physics

int main()
{
    physics::Solver<double>().step(0.2);
}

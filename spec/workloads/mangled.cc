/* Spends a tenth of a second in a C++ method, called from a function that is named as Rust would.
 */
#include <ctime>

namespace shapes
{
template <typename Number> class Circle
{
    volatile Number radius = 0;

  public:
    __attribute__((noinline)) void grow(int steps, const char *)
    {
        while (steps--)
            radius = radius + 1;
    }
};
} // namespace shapes

void rust_legacy() __asm__("_ZN4demo5shape4draw17h0123456789abcdefE");
void rust_v0() __asm__("_RNvNtCs1234_4demo6canvas5paint");

__attribute__((noinline)) void rust_legacy()
{
    shapes::Circle<long> circle;

    while (std::clock() < CLOCKS_PER_SEC / 10)
        circle.grow(1000000, "");
}

__attribute__((noinline)) void rust_v0()
{
    rust_legacy();
}

int main()
{
    rust_v0();
}

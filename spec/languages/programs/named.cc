// Calls functions with every kind of C++ name, each once.
#include <string>

#define PROBED __attribute__((noinline))

volatile long sink;

namespace shop
{

PROBED std::string label(int n)
{
    return std::string(sink = n, 'x');
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a parameter by value is what is probed
PROBED void weigh(std::string text, int n)
{
    sink = n + (long)text.size();
}

template <class A, class B> PROBED A mix(A n, B other)
{
    return sink = n + other;
}

namespace
{
PROBED int hidden(int n)
{
    return (int)(sink = n);
}
} // namespace

struct Money {
    PROBED long operator/(int n) const
    {
        return sink = n;
    }
    PROBED long operator()(int n) const
    {
        return sink = n + 1;
    }
    PROBED long operator<<(int n) const
    {
        return sink = n + 2;
    }
};

} // namespace shop

int main(int one, char **)
{
    shop::Money money;

    sink = (long)shop::label(one).size();
    shop::weigh("a text that is too long to be kept inline", one + 1);
    sink = shop::mix(one + 2, 6L) + shop::hidden(one + 3);
    sink = money / (one + 4) + money(one + 5) + (money << (one + 6));
}

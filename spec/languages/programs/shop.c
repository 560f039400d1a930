/* Sells two items. */
volatile long sold;

__attribute__((noinline)) void sell(long item)
{
    sold = item;
}

int main(void)
{
    sell(1);
    sell(2);
    return 0;
}

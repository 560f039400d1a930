# It waits within a callback from C. perl_spec.lua has its memory.
package Shop;
use List::Util 'first';

sub is_paid {
    sleep 600;
}

first { is_paid($_) } 'tea', 'milk';

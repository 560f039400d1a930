# Runs the sub that its first argument names, once its FIFO has been written to.
use strict;
use utf8;
use warnings;
use List::Util 'first';

# The spec takes the stack at this system call.
sub mark { getppid }

package Tied {
    sub TIESCALAR { bless [] }
    sub FETCH { main::mark() }
}

sub callbacks {
    first {
        tie my $tied, 'Tied';
        my @sorted = sort { eval { $tied } <=> 0 } 1, 2;
    } 1;
}

sub kinds {
    my sub größe { eval 'mark(), linger(); 1' or die }
    my $closure = do { my $count = 0; sub { größe($count++) } };
    表::行($closure);
}

sub 表::行 { $_[0]->() }

sub recurse { $_[0] ? recurse($_[0] - 1) : mark() }
sub deep { no warnings; recurse(90) }

sub in_thread { mark(), linger() }
sub in_fork { mark(), linger() }

sub others {
    require threads;
    threads->create(\&in_thread)->join;
    fork or in_fork(), exit;
    wait;
}

# Each of these takes the addresses of the one before.
sub reuse {
    for my $turn (1 .. 2000) {
        my $name = ('a' .. 'g')[$turn % 7];
        eval "#line 1 $name\npackage $name; no warnings; sub run { main::mark() } run()";
        undef &{"${name}::run"};
    }
}

# Names are read a little after the stack was taken.
sub linger { select undef, undef, undef, 0.3 }

syswrite STDOUT, "ready\n";
open my $fifo, '<', $ARGV[1] or die $!;
main->can($ARGV[0])->();
linger();

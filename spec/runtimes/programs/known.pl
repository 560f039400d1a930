# See spec/runtimes/suite.lua.
use strict;
use warnings;
use Time::HiRes qw(clock_gettime CLOCK_THREAD_CPUTIME_ID);

my $total = 0;

sub heavy {
    $total = ($total + $_) & 1023 for 1 .. 250000;  # at: heavy
}

sub medium {
    $total = ($total + $_) & 1023 for 1 .. 150000;  # at: medium
}

sub light {
    $total = ($total + $_) & 1023 for 1 .. 100000;  # at: light
}

sub waiting {
    syswrite STDOUT, "ready\n";
    open my $fifo, '<', shift or die $!;  # at: waiting
    return <$fifo>;
}

sub opening {
    for (1 .. 100) {
        open my $null, '<', '/dev/null' or die $!;  # at: opening
    }
}

sub work {
    my ($left, %spent) = @_;
    while ($left > 0) {
        for my $name (qw(heavy medium light)) {
            my $start = clock_gettime(CLOCK_THREAD_CPUTIME_ID);
            main->can($name)->();
            my $seconds = clock_gettime(CLOCK_THREAD_CPUTIME_ID) - $start;
            $spent{$name} += $seconds;
            $left -= $seconds;
        }
    }
    print STDERR "spent $_ $spent{$_}\n" for keys %spent;
}

if (@ARGV > 1) {
    waiting($ARGV[1]);
    opening();
}
work($ARGV[0]);

# Formats the manuals of Perl's own library, once its FIFO has been written to. Then it prints the
# statements of each named sub, as Perl's compiler has them.
use strict;
use warnings;
use B;
use Data::Dumper;
use JSON::PP;
use Pod::Man;
use Pod::Text;

my @paths = sort grep { defined && /\.pm$/ } values %INC;
syswrite STDOUT, "ready\n";
open my $fifo, '<', $ARGV[0] or die $!;

while ((times)[0] < 5) {
    for my $formatter ('Pod::Man', 'Pod::Text') {
        my $parser = $formatter->new(errors => 'none');
        $parser->output_string(\my $text);
        $parser->parse_file($paths[0]);
        decode_json(encode_json([split ' ', substr $text // '', 0, 3000]));
    }
    push @paths, shift @paths;
}

my $name;
sub B::OP::show { }
sub B::COP::show { printf "%s %s:%d\n", $name, $_[0]->file, $_[0]->line }

sub show_package {
    my ($package) = @_;
    no strict 'refs';
    for my $key (grep { $_ ne 'main::' } keys %$package) {
        show_package($package . $key) if $key =~ /::$/;
        next unless defined &{ $package . $key };
        my $sub = B::svref_2object(\&{ $package . $key });
        $name = $sub->GV->STASH->NAME . '::' . $sub->GV->NAME;
        B::walkoptree($sub->ROOT, 'show') if ${ $sub->ROOT };
    }
}
show_package('main::');

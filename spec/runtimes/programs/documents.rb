# Has RDoc document a part of Ruby's library. With a FIFO it waits for that first. Without one, it
# prints each call that Ruby's own backtraces show, as "FILE:LINE -> FILE NAME".
require "rdoc/rdoc"
require "tmpdir"

def document
  sources = %w[optparse.rb fileutils.rb].map { File.join(RbConfig::CONFIG["rubylibdir"], _1) }
  output = File.join(Dir.mktmpdir(nil, "."), "ri")
  RDoc::RDoc.new.document(["--quiet", "--ri", "--op", output, *sources])
end

if ARGV[0]
  puts "ready"
  $stdout.flush
  File.read(ARGV[0])
  10.times { document }
else
  seen = {}
  TracePoint.new(:call, :b_call, :c_call, :class) do |event|
    first, second = caller_locations(1, 2)
    if event.event == :c_call
      seen["#{first.path}:#{first.lineno} ->  #{event.method_id}"] = true
    elsif second
      seen["#{second.path}:#{second.lineno} -> #{first.path} #{first.base_label}"] = true
    end
  end.enable { document }
  puts seen.keys
end

# Each function is one shape of stack, for ruby_spec.lua.
require "zlib"

def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def spin(seconds = 0.5)
  deadline = now + seconds
  turns = 0
  (turns = 20_000; turns -= 1 while turns > 0) while now < deadline
end

module Shop
  class Till
    def self.open = new.total

    def total
      "a" =~ /a/
      [1].each_with_index do
        1.then { spin } # at: block
      end
    end
  end
end

def names = Shop::Till.open

def in_thread = spin
def in_fiber = spin
def in_fork = spin

def others
  Thread.new { in_thread }.join
  Fiber.new { in_fiber }.resume
  Process.wait(fork { in_fork })
end

def inner = spin

def callback
  1.then { Zlib::Inflate.inflate(Zlib.deflate("a")) { [1].cycle(1) { inner } } }
end

def descend(depth) = depth.zero? ? spin : descend(depth - 1)
def deep = descend(600)

def long
  eval("def far(x = 0)\n#{"x += 1\n" * 500}spin\nend", binding, "long.rb")
  far
end

def reuse
  500.times do |i|
    kind = i.even? ? "even" : "odd"
    eval("def #{kind}_one = spin(0.001); #{kind}_one", binding, kind)
    GC.start if i % 20 == 0
  end
end

def compiled = 500.times { spin(0.001) }

send(ARGV[0])

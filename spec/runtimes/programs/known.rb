# See spec/runtimes/suite.lua.
def heavy(turns, total = 0)
  total = (total + turns) & 1023 while (turns -= 1) > 0 # at: heavy
end

def medium(turns, total = 0)
  total = (total + turns) & 1023 while (turns -= 1) > 0 # at: medium
end

def light(turns, total = 0)
  total = (total + turns) & 1023 while (turns -= 1) > 0 # at: light
end

def waiting(path)
  puts "ready"
  $stdout.flush
  File.read(path) # at: waiting
end

def opening
  100.times.map { "/dev/null" }.each(&File.method(:read)) # at: opening
end

def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def work(seconds)
  spent = Hash.new(0)
  while spent.values.sum < seconds
    { heavy: 250_000, medium: 150_000, light: 100_000 }.each do |name, turns|
      start = now
      send(name, turns)
      spent[name] += now - start
    end
  end
  spent.each { |name, time| warn "spent #{name} #{time}" }
end

if ARGV[1]
  waiting(ARGV[1])
  opening
end
work(Float(ARGV[0]))

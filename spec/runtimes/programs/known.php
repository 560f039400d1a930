<?php
// See spec/runtimes/suite.lua.
function heavy($turns, $total = 0) {
    while ($turns-- > 0) $total = ($total + $turns) & 1023; // at: heavy
    return $total;
}

function medium($turns, $total = 0) {
    while ($turns-- > 0) $total = ($total + $turns) & 1023; // at: medium
    return $total;
}

function light($turns, $total = 0) {
    while ($turns-- > 0) $total = ($total + $turns) & 1023; // at: light
    return $total;
}

function waiting($path) {
    echo "ready\n";
    file_get_contents($path); // at: waiting
}

function opening() {
    for ($i = 0; $i < 100; $i++) {
        fclose(fopen("/dev/null", "r")); // at: opening
    }
}

function now() {
    $used = getrusage();
    $micros = $used["ru_utime.tv_usec"] + $used["ru_stime.tv_usec"];
    return $used["ru_utime.tv_sec"] + $used["ru_stime.tv_sec"] + $micros / 1e6;
}

function work($seconds) {
    $spent = ["heavy" => 0, "medium" => 0, "light" => 0];
    while (array_sum($spent) < $seconds) {
        foreach (["heavy" => 1000000, "medium" => 600000, "light" => 400000] as $name => $turns) {
            $start = now();
            $name($turns);
            $spent[$name] += now() - $start;
        }
    }
    foreach ($spent as $name => $time) {
        fwrite(STDERR, "spent $name $time\n");
    }
}

if ($argc > 2) {
    waiting($argv[2]);
    opening();
}
work((float) $argv[1]);

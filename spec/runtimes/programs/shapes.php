<?php
// Each function is one shape of stack, for php_spec.lua.
namespace Shop;

function now() {
    $used = getrusage();
    $micros = $used["ru_utime.tv_usec"] + $used["ru_stime.tv_usec"];
    return $used["ru_utime.tv_sec"] + $used["ru_stime.tv_sec"] + $micros / 1e6;
}

function spin($seconds = 0.5) {
    for ($deadline = now() + $seconds; now() < $deadline;) {
        for ($turns = 50000; $turns > 0; $turns--); // at: spin
    }
}

function first() { yield from second(); }
function second() { yield from third(); }
function third() { yield spin(); }

class Till {
    static function open() { (new Till)->missing(); }

    function __call($name, $arguments) {
        array_map(function () { // at: closure
            foreach (first() as $_);
        }, [1]);
    }
}

function names() { (new \Fiber(Till::open(...)))->start(); }

function descend($depth) { $depth == 0 ? spin() : descend($depth - 1); }
function deep() { descend(600); }

function compiled() {
    for ($i = 0; $i < 500; $i++) {
        spin(0.001);
    }
}

function request() {
    spin(0.004);
    echo "done\n";
}

("Shop\\" . ($argv[1] ?? "request"))();

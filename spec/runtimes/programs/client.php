<?php
// client.php SOCKET COUNT SCRIPT...: asks FPM for those scripts in turn, over FastCGI.
const BEGIN = 1, PARAMETERS = 4, INPUT = 5;

function record($type, $body) {
    return pack("CCnnxx", 1, $type, 1, strlen($body)) . $body;
}

$scripts = array_slice($argv, 3);
for ($i = 0; $i < $argv[2]; $i++) {
    $parameters = "";
    $script = $scripts[$i % count($scripts)];
    foreach (["REQUEST_METHOD" => "GET", "SCRIPT_FILENAME" => $script] as $name => $value) {
        $parameters .= pack("CN", strlen($name), strlen($value) | 1 << 31) . $name . $value;
    }
    $socket = stream_socket_client("unix://" . $argv[1]);
    fwrite($socket, record(BEGIN, pack("nx6", 1)) . record(PARAMETERS, $parameters));
    fwrite($socket, record(PARAMETERS, "") . record(INPUT, ""));
    if (!str_contains(stream_get_contents($socket), "done")) {
        exit(1);
    }
}

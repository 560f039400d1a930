<?php
// Has PHP-Parser parse and print itself. With a FIFO it waits for that first. Without one, it
// prints each function that reflection knows, as "NAME FILE FIRST_LINE LAST_LINE".
const LIBRARY = "/usr/share/php/PhpParser";
require LIBRARY . "/autoload.php";

if ($argc > 1) {
    echo "ready\n";
    file_get_contents($argv[1]);
}
$parser = (new PhpParser\ParserFactory)->create(PhpParser\ParserFactory::PREFER_PHP7);
$printer = new PhpParser\PrettyPrinter\Standard;
for ($round = 0; $round < 4; $round++) {
    foreach (glob(LIBRARY . "/{,*/,*/*/}*.php", GLOB_BRACE) as $path) {
        $printer->prettyPrintFile($parser->parse(file_get_contents($path)));
    }
}

if ($argc == 1) {
    $functions = array_merge(...array_values(get_defined_functions()));
    $known = array_map(fn($name) => new ReflectionFunction($name), $functions);
    foreach (get_declared_classes() as $class) {
        array_push($known, ...(new ReflectionClass($class))->getMethods());
    }
    foreach ($known as $it) {
        $name = isset($it->class) ? "$it->class::$it->name" : $it->name;
        printf("%s %s %d %d\n", $name, $it->getFileName(), $it->getStartLine(), $it->getEndLine());
    }
}

// A service with many layers, run as `Layers DEPTH REQUESTS TURNS [FILE]`. Each request goes down
// through them, takes one of two ways that differ only in their names, and tries to open a file
// there. It ends once FILE exists.
import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.util.function.IntConsumer;

class Layers {
    static int turns;
    static long total;

    static void ask(String path) {
        for (int i = 0; i < turns; i++) total = total * 31 + i ^ total >> 7;
        try {
            new FileInputStream(path).close();
        } catch (IOException absent) {
            total++;
        }
    }

    static void left() {
        ask("/left");
    }

    static void right() {
        ask("/right");
    }

    static void handle(int request) {
        if (request % 4 == 0) left();
        else right();
    }

    static IntConsumer wrap(IntConsumer next, int layer) {
        switch (layer % 3) {
        case 0: return request -> next.accept(request);
        case 1: return request -> { next.accept(request); total++; };
        default: return request -> { total--; next.accept(request); };
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        IntConsumer service = Layers::handle;
        for (int layer = 0; layer < Integer.parseInt(arguments[0]) / 2; layer++)
            service = wrap(service, layer);
        turns = Integer.parseInt(arguments[2]);
        for (int request = 0, count = Integer.parseInt(arguments[1]); request < count; request++)
            service.accept(request);
        while (arguments.length > 3 && !new File(arguments[3]).exists()) Thread.sleep(10);
    }
}

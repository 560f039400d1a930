// Threads that wait in unusual places. Each is named for its place. Run as `Scenes LIBRARY FIFO`.
import java.io.FileInputStream;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;

class Scenes {
    static final Semaphore ARRIVED = new Semaphore(0);
    static volatile boolean isWarm;

    static void rest() {
        ARRIVED.release();
        for (;;) LockSupport.park();
    }

    // These two are in scenes.c.
    static native void throughC();
    static native void restInC();

    static class Shape {
        int sides() { return 0; }
    }

    static class Square extends Shape {
        int sides() { return 4; }
    }

    static Shape shape = new Shape();

    static int inlined() {
        opaque();
        return shape.sides();
    }

    static void opaque() {
        if (isWarm) rest();
    }

    // Its code assumes that Shape has no subclass.
    static int optimistic() {
        return inlined() + 1;
    }

    static void deoptimized() {
        for (int i = 0; i < 30000; i++) optimistic();
        isWarm = true;
        optimistic();
    }

    // After a yield, only the innermost frames come back from the heap.
    static void descend(int depth) {
        if (depth > 0) {
            descend(depth - 1);
        } else {
            Thread.yield();
            ARRIVED.release();
            restInC();
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        new Thread(Scenes::throughC, "callback").start();
        new Thread(Scenes::deoptimized, "deoptimized").start();
        ARRIVED.acquire(2);
        Class.forName("Scenes$Square");
        if (Runtime.version().feature() >= 21) {
            Thread.class.getMethod("startVirtualThread", Runnable.class)
                .invoke(null, (Runnable) () -> descend(50));
            ARRIVED.acquire();
        }
        System.out.println("ready");
        new FileInputStream(arguments[1]).read();
        System.exit(0);
    }
}

// See spec/runtimes/suite.lua.
import java.io.FileInputStream;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

class known {
    static long total;

    static void heavy(long turns) {
        for (long i = 0; i < turns; i++) total = total * 31 + i ^ total >> 7; // at: heavy
    }

    static void medium(long turns) {
        for (long i = 0; i < turns; i++) total = total * 31 + i ^ total >> 7; // at: medium
    }

    static void light(long turns) {
        for (long i = 0; i < turns; i++) total = total * 31 + i ^ total >> 7; // at: light
    }

    static void waiting(String path) throws IOException {
        System.out.println("ready");
        new FileInputStream(path).read(); // at: waiting
    }

    static void opening() throws IOException {
        for (int i = 0; i < 100; i++) {
            new FileInputStream("/dev/null").close(); // at: opening
        }
    }

    static void work(double seconds) {
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        long heavy = 0, medium = 0, light = 0;
        while (heavy + medium + light < seconds * 1e9) {
            long start = clock.getCurrentThreadCpuTime();
            heavy(5000000);
            long second = clock.getCurrentThreadCpuTime();
            medium(3000000);
            long third = clock.getCurrentThreadCpuTime();
            light(2000000);
            heavy += second - start;
            medium += third - second;
            light += clock.getCurrentThreadCpuTime() - third;
        }
        System.err.printf("spent heavy %s%nspent medium %s%nspent light %s%n",
                          heavy / 1e9, medium / 1e9, light / 1e9);
    }

    public static void main(String[] arguments) throws IOException {
        if (arguments.length > 1) {
            waiting(arguments[1]);
            opening();
        }
        work(Double.parseDouble(arguments[0]));
    }
}

// Runs javac over and over, as `Judged DIRECTORY DUMPS FIFO`, and prints the JVM's own view of that
// thread, as jstack would. Before each dump and after it, it tries to open a file in /dump.
import java.io.FileInputStream;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import javax.tools.ToolProvider;

class Judged {
    static void compile(Path source) {
        for (;;) ToolProvider.getSystemJavaCompiler().run(null, null, null, source.toString());
    }

    static void mark(String path) {
        try {
            new FileInputStream(path).close();
        } catch (IOException absent) {
            // The attempt is all that counts.
        }
    }

    static long countSafepoints() throws Exception {
        Object bean = Class.forName("sun.management.ManagementFactoryHelper")
            .getMethod("getHotspotRuntimeMBean").invoke(null);
        return (Long) Class.forName("sun.management.HotspotRuntimeMBean")
            .getMethod("getSafepointCount").invoke(bean);
    }

    public static void main(String[] arguments) throws Exception {
        StringBuilder text = new StringBuilder("import java.util.*; import java.util.stream.*;");
        text.append("class Input {");
        for (int i = 0; i < 100; i++)
            text.append("Object m" + i + "(List<String> l) { return l.stream().map(x -> x + 1)"
                        + ".collect(Collectors.groupingBy(String::length)); }");
        Path source = Files.writeString(Path.of(arguments[0], "Input.java"), text + "}");
        Thread compiler = new Thread(() -> compile(source), "javac");
        compiler.start();
        System.out.println("ready");
        new FileInputStream(arguments[2]).read();

        var threads = ManagementFactory.getThreadMXBean();
        int count = Integer.parseInt(arguments[1]);
        // It stays for a while after the last, so that the code of that one can still be read.
        for (int i = 1; i <= count + 100; i++) {
            Thread.sleep(5);
            long before = countSafepoints();
            mark("/dump/" + i);
            var frames = threads.getThreadInfo(compiler.getId(), Integer.MAX_VALUE).getStackTrace();
            mark("/dump/end");
            // In a collection, the thread has stopped elsewhere.
            if (countSafepoints() != before + 1 || i > count) continue;
            StringBuilder line = new StringBuilder("dump " + i);
            for (StackTraceElement frame : frames)
                line.append(" " + frame.getClassName().replaceAll("/0x.*|/[0-9]+$", "") + "."
                            + frame.getMethodName() + ":" + Math.max(frame.getLineNumber(), 0));
            System.out.println(line);
        }
        System.exit(0);
    }
}

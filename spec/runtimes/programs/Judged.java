// Runs javac over and over, as `Judged DIRECTORY DUMPS FIFO`, and prints the JVM's own view of that
// thread, as jstack would. Before each dump and after the last, it tries to open a file in
// /dump. It ends once DIRECTORY has a file named `recorded`.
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
        for (int i = 1; i <= count; i++) {
            Thread.sleep(5);
            mark("/dump/" + i);
            var frames = threads.getThreadInfo(compiler.getId(), Integer.MAX_VALUE).getStackTrace();
            StringBuilder line = new StringBuilder("dump " + i);
            for (StackTraceElement frame : frames)
                line.append(" " + frame.getClassName().replaceAll("/0x.*|/[0-9]+$", "") + "."
                            + frame.getMethodName() + ":" + Math.max(frame.getLineNumber(), 0));
            System.out.println(line);
        }
        mark("/dump/last");
        // However far the recorder lags, the code of its stacks can still be read.
        while (!Files.exists(Path.of(arguments[0], "recorded"))) Thread.sleep(10);
        System.exit(0);
    }
}

// Fills sorted maps for long enough that the compiler takes over from the interpreter.
import java.util.TreeMap;

public class Busy {
    static int digest(int count) {
        TreeMap<String, Integer> map = new TreeMap<>();
        for (int i = 0; i < count; i++)
            map.put("key" + i, i);
        return map.size();
    }

    public static void main(String[] arguments) {
        long total = 0;
        for (int i = 0; i < 100; i++)
            total += digest(30000);
        System.out.println(total);
    }
}

// For tests/bench/history-cost.c. It counts its laps in the file that it is given. Each ends in a
// wait, 30 calls deep.
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.locks.LockSupport;

public class Laps {
    static volatile String sink;

    static void handle(int depth) {
        if (depth > 0) {
            handle(depth - 1);
            return;
        }
        for (int i = 0; i < 100; i++) {
            Map<String, Integer> page = new TreeMap<>();
            for (int n = 0; n < 50; n++) page.put("row " + n, n);
            sink = page.toString();
        }
        LockSupport.parkNanos(100000);
    }

    public static void main(String[] arguments) throws IOException {
        ByteBuffer laps = new RandomAccessFile(arguments[0], "rw").getChannel()
            .map(FileChannel.MapMode.READ_WRITE, 0, Long.BYTES).order(ByteOrder.nativeOrder());
        for (long lap = 1; ; lap++) {
            handle(30);
            laps.putLong(0, lap);
        }
    }
}

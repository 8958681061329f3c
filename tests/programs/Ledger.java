// A server with a slow path, a lock and a bystander, for tests/system/java.c. Each line of input
// names an incident below, which is played and answered with "done".
import com.sun.management.OperatingSystemMXBean;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongUnaryOperator;
import java.util.regex.Pattern;
import sun.misc.Unsafe;

public class Ledger {
    interface Job {
        void run() throws Exception;
    }

    static final int SERVERS = 3;
    static final Object monitor = new Object();
    static final ReentrantLock journal = new ReentrantLock();
    static final BlockingQueue<Job> requests = new LinkedBlockingQueue<>();
    static final BlockingQueue<Job> chores = new LinkedBlockingQueue<>();
    static final BlockingQueue<Boolean> answers = new LinkedBlockingQueue<>();
    static final ThreadMXBean clock = ManagementFactory.getThreadMXBean();
    static final CountDownLatch hasStarted = new CountDownLatch(2);
    static volatile long sink;
    static volatile Object nothing;

    static long addUp(long sum, int count) {
        for (int i = 0; i < count; i++) sum = sum * 31 + (sum >>> 7) + i; // the slow line
        return sum;
    }

    static long mergePage() {
        return addUp(sink, 200000);
    }

    static void mergePages(long milliseconds) {
        long end = clock.getCurrentThreadCpuTime() + milliseconds * 1000000;
        while (clock.getCurrentThreadCpuTime() < end) sink = mergePage();
    }

    static void compact() throws InterruptedException {
        synchronized (monitor) {
            askAll(Ledger::readBalance);
            mergePages(700);
        }
        awaitAnswers(SERVERS);
    }

    static void readBalance() {
        synchronized (monitor) { // the waiting line
            sink++;
        }
    }

    static void rewriteJournal() throws InterruptedException {
        journal.lock();
        askAll(Ledger::readJournal);
        mergePages(700);
        journal.unlock();
        awaitAnswers(SERVERS);
    }

    static void readJournal() {
        journal.lock();
        journal.unlock();
    }

    static void askAll(Job request) {
        for (int i = 0; i < SERVERS; i++) requests.add(request);
    }

    static void awaitAnswers(int count) throws InterruptedException {
        for (int i = 0; i < count; i++) answers.take();
    }

    static void serve(BlockingQueue<Job> jobs, Job answer) throws Exception {
        while (true) {
            jobs.take().run();
            answer.run();
        }
    }

    static void bystander() throws Exception {
        MessageDigest digest = MessageDigest.getInstance("SHA-256");
        byte[] page = new byte[1 << 10];
        hasStarted.countDown();
        while (true) {
            sink += digest.digest(page)[0];
            Thread.sleep(20);
        }
    }

    static void start(String name, Job job) {
        Thread thread = new Thread(() -> {
            try {
                job.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
    }

    static void warm() throws Exception {
        for (int i = 0; i < 60; i++) {
            askAll(Ledger::readBalance);
            awaitAnswers(SERVERS);
            Thread.sleep(2);
        }
    }

    // New threads wait in the JVM as they start, and each then at a place of its own.
    static void idle() throws InterruptedException {
        start("temp", () -> new CountDownLatch(1).await());
        start("temp", () -> new LinkedBlockingQueue<>().take());
        start("temp", () -> Thread.currentThread().join());
        start("temp", () -> Thread.sleep(Long.MAX_VALUE));
        Thread.sleep(2500);
    }

    // Short calls of every kind, so that samples fall in prologues, epilogues, adapters and stubs.
    static final LongUnaryOperator[] steps = {n -> n + 1, n -> n * 3, n -> n ^ 5, n -> n >>> 1};

    static long fibonacci(int n) {
        return n < 2 ? steps[(int) (sink++ & 3)].applyAsLong(n) : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static void mixCalls() {
        HashMap<String, int[]> pages = new HashMap<>();
        for (int i = 0; i < 50; i++) pages.put("page " + i, Arrays.copyOf(new int[300], 400));
        sink += fibonacci(14) + System.nanoTime() + Pattern.compile("[a-z]+").split("page 7").length;
    }

    static void audit() {
        long end = clock.getCurrentThreadCpuTime() + 700 * 1000000L;
        while (clock.getCurrentThreadCpuTime() < end) mixCalls();
    }

    static void overflow() {
        overflow();
    }

    // A long list, which the collector can only walk link by link.
    static Object[] hoard;

    // Until a collection takes 400 ms of CPU time, however fast the machine is.
    static void fillHeap() {
        OperatingSystemMXBean system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
        for (long links = 4000000, spent = 0; spent < 400 * 1000000L; links += links / 2) {
            for (long i = 0; i < links; i++) hoard = new Object[] {hoard};
            spent = -system.getProcessCpuTime();
            System.gc();
            spent += system.getProcessCpuTime();
        }
    }

    static void tidyUp() {
        System.gc(); // the collecting line
    }

    // Compiled code does not test for null, but takes the SIGSEGV.
    static int hashOf(Object[] box) {
        return box.length;
    }

    static void fault() {
        Object[] box = {};
        for (int i = 0; i < 3000000; i++) {
            try {
                sink += hashOf(i % 1000000 == 999999 ? (Object[]) nothing : box);
            } catch (NullPointerException e) {
                sink++;
            }
        }
        try {
            overflow();
        } catch (StackOverflowError e) {
            sink++;
        }
    }

    static Unsafe unsafe() throws ReflectiveOperationException {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        return (Unsafe) field.get(null);
    }

    static class Spoilt {
        static void work() {
            mergePages(300);
        }
    }

    // Points the name of that class at rubbish. The offsets are those of HotSpot 17 and 21.
    static void scribble() throws ReflectiveOperationException {
        final long klassInClass = 16, nameInKlass = 24, rubbishBytes = 1024;
        Unsafe unsafe = unsafe();
        long rubbish = unsafe.allocateMemory(rubbishBytes);
        unsafe.setMemory(rubbish, rubbishBytes, (byte) 1);
        unsafe.putLong(unsafe.getLong(Spoilt.class, klassInClass) + nameInKlass, rubbish);
        Spoilt.work();
    }

    static void deadlock() throws InterruptedException {
        Object first = new Object(), second = new Object();
        CountDownLatch both = new CountDownLatch(2);
        requests.add(() -> transfer(first, second, both));
        requests.add(() -> transfer(second, first, both));
        while (clock.findMonitorDeadlockedThreads() == null) Thread.sleep(10);
        Thread.sleep(300);
    }

    static void transfer(Object from, Object to, CountDownLatch both) throws InterruptedException {
        synchronized (from) {
            both.countDown();
            both.await();
            synchronized (to) {
                sink++;
            }
        }
    }

    static void listen() throws IOException {
        ServerSocket socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        hasStarted.countDown();
        socket.accept();
    }

    // The main thread does not wait for these, as that would be a stall of its own.
    static final Map<String, Job> keepersIncidents = Map.of(
        "heat", () -> mergePages(700),
        "monitor", Ledger::compact,
        "lock", Ledger::rewriteJournal,
        "audit", Ledger::audit,
        "collect", Ledger::tidyUp);

    static void play(String incident) throws Exception {
        switch (incident) {
            case "warm" -> warm();
            case "idle" -> idle();
            case "fill" -> fillHeap();
            case "fault" -> fault();
            case "deadlock" -> deadlock();
            case "spoilt" -> Spoilt.work();
            case "scribble" -> scribble();
            case "crash" -> unsafe().putAddress(16, 0);
            case "fail" -> Runtime.getRuntime().halt(3);
            default -> throw new IllegalArgumentException(incident);
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < SERVERS; i++) start("server", () -> serve(requests, () -> answers.add(true)));
        start("keeper", () -> serve(chores, () -> System.out.println("done")));
        start("bystander", Ledger::bystander);
        start("listener", Ledger::listen);
        hasStarted.await();
        System.out.println("ready");

        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            if (keepersIncidents.containsKey(line)) {
                chores.add(keepersIncidents.get(line));
            } else {
                play(line);
                System.out.println("done");
            }
        }
    }
}

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * The Java client with the benchmark's matched settings: ROLE ADDR TOPIC RECORDS VALUES CODEC [CA].
 *
 * <p>It does the work twice and prints the wall and CPU seconds of the second pass, when the JIT is warm. A producer's
 * first pass goes to the topic "warm-up".
 */
public record Bench(String role, int records, byte[][] keys, byte[][] values, String codec, Map<String, Object> access) {
    Map<String, Object> with(Map<String, Object> own) {
        var settings = new HashMap<>(access);
        settings.putAll(own);
        return settings;
    }

    KafkaProducer<byte[], byte[]> producer(int lingerMillis) {
        var settings = with(Map.of("linger.ms", lingerMillis, "batch.size", 256 << 10, "max.request.size", 2 << 20, "compression.type", codec));
        return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    ProducerRecord<byte[], byte[]> record(String topic, int n) {
        return new ProducerRecord<>(topic, keys[n % keys.length], values[n % values.length]);
    }

    void produce(String topic) throws Exception {
        var receipts = new ArrayDeque<Future<?>>();
        boolean awaits = role.equals("await");
        try (var producer = producer(5)) {
            for (int n = 0; n < records; n++) {
                var receipt = producer.send(record(topic, n));
                if (awaits && receipts.add(receipt) && receipts.size() > 50_000) {
                    receipts.remove().get();
                }
            }
        }
        for (var receipt : receipts) {
            receipt.get();
        }
    }

    boolean isMember() {
        return role.equals("group") || role.equals("stream");
    }

    /** It is never closed, since closing is not part of the work. */
    KafkaConsumer<byte[], byte[]> consumer(String topic) {
        var settings = with(Map.of("auto.offset.reset", "earliest", "max.poll.records", 10_000, "receive.buffer.bytes", -1));
        settings.put("group.id", isMember() ? "bench-" + System.nanoTime() : null);
        var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        if (isMember()) {
            consumer.subscribe(List.of(topic));
        } else {
            consumer.assign(IntStream.range(0, 6).mapToObj(partition -> new TopicPartition(topic, partition)).toList());
        }
        return consumer;
    }

    /** A value's length and its first and last eight bytes. */
    static long mark(byte[] value) {
        var bytes = ByteBuffer.wrap(value);
        return bytes.getLong(0) + bytes.getLong(value.length - 8) + value.length;
    }

    static void read(KafkaConsumer<byte[], byte[]> consumer, long recordsLeft, long sumLeft) {
        while (recordsLeft > 0) {
            for (var record : consumer.poll(Duration.ofSeconds(1))) {
                recordsLeft--;
                sumLeft -= mark(record.value());
            }
        }
        if (recordsLeft != 0 || sumLeft != 0) {
            throw new IllegalStateException("the values are not those that were sent");
        }
    }

    void consume(String topic, long sum) {
        var consumer = consumer(topic);
        read(consumer, records, sum);
        if (isMember()) {
            consumer.commitSync();
        }
    }

    /** The first half of the records warm up. */
    void echo(String topic) throws Exception {
        long[] acknowledged = new long[records];
        long[] received = new long[records];
        var consumer = consumer(topic);
        try (var producer = producer(0)) {
            for (int n = 0; n < records; n++) {
                int turn = n;
                long started = System.nanoTime();
                var receipt = producer.send(record(topic, n), (written, error) -> acknowledged[turn] = System.nanoTime() - started);
                read(consumer, 1, mark(values[n % values.length]));
                received[n] = System.nanoTime() - started;
                receipt.get();
            }
        }
        for (long[] times : List.of(acknowledged, received)) {
            long[] warm = Arrays.stream(times).skip(records / 2).sorted().toArray();
            System.out.println(warm[warm.length / 2] / 1e9 + " " + warm[warm.length * 99 / 100] / 1e9);
        }
    }

    static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    void time(String topic) throws Exception {
        long sum = IntStream.range(0, records).mapToLong(n -> mark(values[n % values.length])).sum();
        long wall = 0;
        long cpu = 0;
        for (String target : List.of("warm-up", topic)) {
            wall = System.nanoTime();
            cpu = cpuNanos();
            if (role.equals("produce") || role.equals("await")) {
                produce(target);
            } else {
                consume(topic, sum);
            }
        }
        System.out.println((System.nanoTime() - wall) / 1e9 + " " + (cpuNanos() - cpu) / 1e9);
    }

    public static void main(String[] arguments) throws Exception {
        byte[][] keys = new byte[1000][];
        Arrays.setAll(keys, n -> "COMPANY_%03d".formatted(n).getBytes(StandardCharsets.US_ASCII));
        var lines = Files.readAllLines(Path.of(arguments[4])).stream();
        byte[][] values = lines.map(line -> line.getBytes(StandardCharsets.US_ASCII)).toArray(byte[][]::new);
        Map<String, Object> access = new HashMap<>(Map.of("bootstrap.servers", arguments[1]));
        if (arguments.length > 6) {
            access.putAll(Map.of("security.protocol", "SSL", "ssl.truststore.type", "PEM", "ssl.truststore.location", arguments[6]));
        }
        var bench = new Bench(arguments[0], Integer.parseInt(arguments[3]), keys, values, arguments[5], access);
        if (bench.role.equals("latency")) {
            bench.echo(arguments[2]);
        } else {
            bench.time(arguments[2]);
        }
    }
}

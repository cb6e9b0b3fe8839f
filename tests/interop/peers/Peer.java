import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;
import org.apache.kafka.clients.admin.AdminClientConfig;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.errors.InvalidMetadataException;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Kafka's own client, driven by the interop tests. src/peer.rs describes the lines that it reads and prints. */
public class Peer {
    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
            case "produce" -> produce(arguments[1], arguments[2], arguments[3]);
            case "consume" -> consume(arguments[1], arguments[2], Integer.parseInt(arguments[3]));
            case "member" -> member(arguments[1], arguments[2], Arrays.copyOfRange(arguments, 3, arguments.length));
            case "transactions" -> Transactions.run(arguments[1], arguments[2]);
            case "settings" -> judgeSettings();
            case "defaults" -> listDefaults();
            case "errors" -> listErrors();
            default -> throw new IllegalArgumentException(arguments[0]);
        }
    }

    static void produce(String servers, String topic, String codec) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", servers, "compression.type", codec, "batch.size", 200_000, "linger.ms", 1000);
        var records = new ArrayList<ProducerRecord<byte[], byte[]>>();
        var receipts = new ArrayList<Future<RecordMetadata>>();
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            for (String line : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
                String[] fields = line.split(" ");
                var record = new ProducerRecord<>(topic, null, Long.parseLong(fields[2]), bytes(fields[3]), bytes(fields[4]));
                for (int i = 5; i < fields.length; i += 2) {
                    record.headers().add(new String(bytes(fields[i]), StandardCharsets.UTF_8), bytes(fields[i + 1]));
                }
                records.add(record);
                receipts.add(producer.send(record));
            }
        }
        for (int i = 0; i < records.size(); i++) {
            var record = records.get(i);
            var written = receipts.get(i).get();
            print(written.partition(), written.offset(), written.timestamp(), record.key(), record.value(), record.headers());
        }
    }

    static void consume(String servers, String topic, int count) {
        Map<String, Object> settings = Map.of("bootstrap.servers", servers, "group.id", "peer", "auto.offset.reset", "earliest", "fetch.max.wait.ms", 50);
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.assign(consumer.partitionsFor(topic).stream().map(info -> new TopicPartition(topic, info.partition())).toList());
            while (count > 0) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    print(record.partition(), record.offset(), record.timestamp(), record.key(), record.value(), record.headers());
                    count--;
                }
            }
            consumer.commitSync();
        }
    }

    /** A group member, until its input ends. It gives up a partition only once a line of input says that this is known. */
    static void member(String servers, String topic, String[] pairs) throws Exception {
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", servers, "auto.offset.reset", "earliest"));
        Arrays.stream(pairs).map(pair -> pair.split("=")).forEach(pair -> settings.put(pair[0], pair[1]));
        var heard = new Semaphore(0);
        var input = new Thread(() -> {
            new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> heard.release());
            heard.release(1_000_000);
        });
        input.start();
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.subscribe(List.of(topic), new ConsumerRebalanceListener() {
                @Override
                public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                    partitions.forEach(at -> System.out.println("assigned " + at.partition()));
                }

                @Override
                public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
                    partitions.forEach(at -> System.out.println("revoked " + at.partition()));
                    heard.acquireUninterruptibly(partitions.size());
                }
            });
            while (input.isAlive()) {
                consumer.poll(Duration.ofMillis(50)).forEach(record -> System.out.println("handled " + record.partition() + " " + record.offset()));
            }
        }
    }

    /** Every setting of the producer, the consumer and the admin client, with its default. */
    static void listDefaults() {
        for (ConfigDef settings : List.of(ProducerConfig.configDef(), ConsumerConfig.configDef(), AdminClientConfig.configDef())) {
            for (var key : settings.configKeys().values()) {
                String value = key.hasDefault() ? ConfigDef.convertToString(key.defaultValue, key.type) : null;
                System.out.println(key.name + "=" + (value == null ? "" : value.replace("class ", "")));
            }
        }
    }

    static void listErrors() {
        for (Errors error : Errors.values()) {
            var exception = error.exception();
            System.out.printf("%d %s %b %b%n", error.code(), error.name(), exception instanceof RetriableException, exception instanceof InvalidMetadataException);
        }
    }

    /** Says of each line of settings, separated by spaces, whether the broker's own checks accept it. */
    static void judgeSettings() throws Exception {
        for (String line : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
            var settings = new java.util.Properties();
            settings.load(new java.io.StringReader(line.replace(' ', '\n')));
            try {
                var config = kafka.server.KafkaConfig.fromProps(settings, false);
                org.apache.kafka.raft.QuorumConfig.parseVoterConnections(config.quorumConfig().voters());
                System.out.println("starts");
            } catch (RuntimeException refusal) {
                System.out.println("refused: " + refusal.getMessage());
            }
        }
    }

    static byte[] bytes(String field) {
        return field.equals("-") ? null : HexFormat.of().parseHex(field.substring(1));
    }

    static String field(byte[] bytes) {
        return bytes == null ? " -" : " x" + HexFormat.of().formatHex(bytes);
    }

    static void print(int partition, long offset, long timestamp, byte[] key, byte[] value, Headers headers) {
        var line = new StringBuilder(partition + " " + offset + " " + timestamp + field(key) + field(value));
        headers.forEach(header -> line.append(field(header.key().getBytes(StandardCharsets.UTF_8))).append(field(header.value())));
        System.out.println(line);
    }
}

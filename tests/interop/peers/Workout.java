import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The Java client's workout, which tests/workouts.rs describes. The first argument is the group protocol. */
public class Workout {
    public static void main(String[] arguments) throws Exception {
        Map<String, Object> settings = new HashMap<>(Map.of("bootstrap.servers", arguments[2]));
        switch (arguments[1]) {
            case "create" -> {
                try (var admin = Admin.create(settings)) {
                    var topics = List.of(new NewTopic("work", 4, (short) 3), new NewTopic("ledger", 1, (short) 3));
                    admin.createTopics(topics).all().get();
                }
            }
            case "write" -> {
                try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                    new BufferedReader(new InputStreamReader(System.in))
                            .lines()
                            .forEach(line -> producer.send(new ProducerRecord<>("work", line, line)));
                }
            }
            case "member" -> member(settings, arguments[0]);
            default -> finish(settings);
        }
    }

    static void member(Map<String, Object> settings, String protocol) {
        settings.putAll(Map.of("group.id", "team", "group.protocol", protocol, "auto.offset.reset", "earliest"));
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of("work"));
            while (true) {
                var records = consumer.poll(Duration.ofMillis(200));
                records.forEach(record -> System.out.println(record.value()));
                if (!records.isEmpty()) {
                    consumer.commitSync();
                }
            }
        }
    }

    static void finish(Map<String, Object> settings) throws Exception {
        try (var admin = Admin.create(settings)) {
            admin.deleteTopics(List.of("work")).all().get();
        }
        settings.put("transactional.id", "x");
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            producer.beginTransaction();
            producer.send(new ProducerRecord<>("ledger", "no")).get();
            producer.abortTransaction();
            producer.beginTransaction();
            producer.send(new ProducerRecord<>("ledger", "yes"));
            producer.commitTransaction();
        }
    }
}

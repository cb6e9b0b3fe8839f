import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** For each settings file, writes so many records 100 ms apart and reads them in a group. It prints `ok` or the refusal. */
public class Secured {
    public static void main(String[] arguments) throws Exception {
        for (String file : List.of(arguments).subList(1, arguments.length)) {
            var settings = new Properties();
            try (var reader = Files.newBufferedReader(Path.of(file))) {
                settings.load(reader);
            }
            try {
                exchange(settings, Path.of(file).getFileName().toString(), Integer.parseInt(arguments[0]));
                System.out.println("ok");
            } catch (ExecutionException refusal) {
                System.out.println(refusal.getCause().toString().replace('\n', ' '));
            }
        }
    }

    static void exchange(Properties settings, String topic, int count) throws Exception {
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            for (int i = 0; i < count; i++) {
                producer.send(new ProducerRecord<>(topic, "x".repeat(100_000))).get();
                Thread.sleep(100);
            }
        }
        settings.put("group.id", topic);
        settings.put("auto.offset.reset", "earliest");
        settings.put("fetch.max.wait.ms", "50");
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (count > 0) {
                count -= consumer.poll(Duration.ofSeconds(1)).count();
            }
        }
    }
}

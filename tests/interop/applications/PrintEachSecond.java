import java.util.List;
import java.util.Map;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.spark.SparkConf;
import org.apache.spark.streaming.Durations;
import org.apache.spark.streaming.api.java.JavaStreamingContext;
import org.apache.spark.streaming.kafka010.ConsumerStrategies;
import org.apache.spark.streaming.kafka010.KafkaUtils;
import org.apache.spark.streaming.kafka010.LocationStrategies;

/** A Spark DStream in a group, which prints each second's values of `mytopic`. It ends with its input. */
public class PrintEachSecond {
    @SuppressWarnings("deprecation")
    public static void main(String[] arguments) throws Exception {
        var spark = new SparkConf().setMaster("local[2]").setAppName("print").set("spark.ui.enabled", "false");
        var context = new JavaStreamingContext(spark.set("spark.log.level", "ERROR"), Durations.seconds(1));
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", arguments[0],
                "key.deserializer", StringDeserializer.class,
                "value.deserializer", StringDeserializer.class,
                "group.id", "printer",
                "auto.offset.reset", "latest",
                "enable.auto.commit", false);
        var subscription = ConsumerStrategies.<String, String>Subscribe(List.of("mytopic"), settings);
        KafkaUtils.createDirectStream(context, LocationStrategies.PreferConsistent(), subscription)
                .map(record -> record.value())
                .print();
        context.start();
        System.in.read();
        System.exit(0);
    }
}

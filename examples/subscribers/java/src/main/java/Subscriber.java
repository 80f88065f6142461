import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.util.JsonFormat;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import sluicegate.v1.Decision;

/** Prints each decision: mvn package, then java -cp "target/*" Subscriber 127.0.0.1:9092 */
public class Subscriber {
  static Decision parse(ConsumerRecord<byte[], byte[]> record)
      throws InvalidProtocolBufferException {
    var type = record.headers().lastHeader("content-type");
    if (type != null && text(type.value()).equals("application/json")) {
      var decision = Decision.newBuilder();
      JsonFormat.parser().ignoringUnknownFields().merge(text(record.value()), decision);
      return decision.build();
    }
    return Decision.parseFrom(record.value());
  }

  static String text(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }

  public static void main(String[] args) {
    Map<String, Object> config =
        Map.of(
            "bootstrap.servers", args[0],
            "group.id", "example-java",
            "auto.offset.reset", "earliest");
    var bytes = new ByteArrayDeserializer();
    try (var consumer = new KafkaConsumer<>(config, bytes, bytes)) {
      consumer.subscribe(List.of("sluicegate.decisions.v1"));
      while (true) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          try {
            var decision = parse(record);
            System.out.println(
                decision.getId() + " " + decision.getVerdict() + " " + decision.getPolicy());
          } catch (InvalidProtocolBufferException error) {
            System.err.println(error);
          }
        }
      }
    }
  }
}

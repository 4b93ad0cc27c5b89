import com.fasterxml.jackson.databind.ObjectMapper;
import io.apicurio.registry.utils.converter.avro.AvroData;
import java.io.*;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.avro.Schema;
import org.apache.avro.generic.*;
import org.apache.avro.io.*;
import org.apache.kafka.connect.json.JsonConverter;

/**
 * Answers each line of input, whose words lie between tabs, with a line of JSON or with an error.
 *
 * <p>{@code read WRITER READER BASE64} gives a datum. {@code convert JSON} takes a record of Connect's
 * JsonConverter, and gives the Avro schema and datum that Connect's Avro converter makes of it.
 */
public class AvroOracle {
    static final Map<String, Schema> SCHEMAS = new HashMap<>();
    static final JsonConverter CONNECT = new JsonConverter();

    public static void main(String[] arguments) throws IOException {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        var json = new ObjectMapper();
        CONNECT.configure(Map.of(), false);
        for (String line; (line = in.readLine()) != null; ) {
            try {
                String[] words = line.split("\t", -1);
                out.println(json.writeValueAsString(words[0].equals("read") ? read(words) : convert(words[1])));
            } catch (Exception error) {
                out.println("error: " + error.toString().replace('\n', ' '));
            }
        }
    }

    static Object read(String[] words) throws IOException {
        var decoder = DecoderFactory.get().binaryDecoder(Base64.getDecoder().decode(words[3]), null);
        Object datum = new GenericDatumReader<>(schema(words[1]), schema(words[2])).read(null, decoder);
        if (!decoder.isEnd()) throw new IOException("bytes follow the datum");
        return plain(datum);
    }

    static Object convert(String json) throws IOException {
        var record = CONNECT.toConnectData("", json.getBytes(StandardCharsets.UTF_8));
        var converter = new AvroData(100);
        Schema schema = converter.fromConnectSchema(record.schema());
        Object datum = converter.fromConnectData(record.schema(), record.value());
        var bytes = new ByteArrayOutputStream();
        new GenericDatumWriter<>(schema).write(datum, EncoderFactory.get().directBinaryEncoder(bytes, null));
        return List.of(schema.toString(), bytes.toByteArray());
    }

    static Schema schema(String text) {
        return SCHEMAS.computeIfAbsent(text, t -> new Schema.Parser().setValidateDefaults(true).parse(t));
    }

    /** Jackson writes bytes as base64, and floats that are not finite as strings. */
    static Object plain(Object datum) {
        var members = new LinkedHashMap<String, Object>();
        if (datum instanceof GenericRecord record) {
            record.getSchema().getFields().forEach(f -> members.put(f.name(), plain(record.get(f.pos()))));
            return members;
        }
        if (datum instanceof Map<?, ?> map) {
            map.forEach((key, value) -> members.put(key.toString(), plain(value)));
            return members;
        }
        if (datum instanceof Collection<?> items) return items.stream().map(AvroOracle::plain).toList();
        if (datum instanceof ByteBuffer bytes) return Arrays.copyOf(bytes.array(), bytes.limit());
        return datum instanceof CharSequence text ? text.toString() : datum;
    }
}

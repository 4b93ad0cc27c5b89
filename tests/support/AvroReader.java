import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.avro.Schema;
import org.apache.avro.generic.*;
import org.apache.avro.io.*;

/**
 * Reads Avro with Apache's own library. Each line of input holds the writer's schema, the reader's
 * and a datum in base64, between tabs. Each line of output is the datum as plain JSON, or an error.
 */
public class AvroReader {
    static final Map<String, Schema> SCHEMAS = new HashMap<>();

    public static void main(String[] arguments) throws IOException {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        var json = new ObjectMapper();
        for (String line; (line = in.readLine()) != null; ) {
            try {
                out.println(json.writeValueAsString(plain(read(line.split("\t", -1)))));
            } catch (Exception error) {
                out.println("error: " + error.toString().replace('\n', ' '));
            }
        }
    }

    static Object read(String[] request) throws IOException {
        var decoder = DecoderFactory.get().binaryDecoder(Base64.getDecoder().decode(request[2]), null);
        Object datum = new GenericDatumReader<>(schema(request[0]), schema(request[1])).read(null, decoder);
        if (!decoder.isEnd()) throw new IOException("bytes follow the datum");
        return datum;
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
        if (datum instanceof Collection<?> items) return items.stream().map(AvroReader::plain).toList();
        if (datum instanceof ByteBuffer bytes) return Arrays.copyOf(bytes.array(), bytes.limit());
        return datum instanceof CharSequence text ? text.toString() : datum;
    }
}

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.Socket;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Has the test judge each token. Its answer is a principal and an expiry, or nothing. */
public class TokenCheck implements AuthenticateCallbackHandler {
    record Token(String value, String principalName, long lifetimeMs) implements OAuthBearerToken {
        public Set<String> scope() { return Set.of(); }
        public Long startTimeMs() { return null; }
    }

    public void handle(Callback[] callbacks) throws IOException, UnsupportedCallbackException {
        if (!(callbacks[0] instanceof OAuthBearerValidatorCallback check)) {
            throw new UnsupportedCallbackException(callbacks[0]);
        }
        try (var judge = new Socket("127.0.0.1", Integer.getInteger("judge.port"))) {
            judge.getOutputStream().write((check.tokenValue() + "\n").getBytes());
            var answer = new BufferedReader(new InputStreamReader(judge.getInputStream())).readLine();
            if (answer == null) {
                check.error("invalid_token", null, null);
            } else {
                var words = answer.split(" ");
                check.token(new Token(check.tokenValue(), words[0], Long.parseLong(words[1])));
            }
        }
    }

    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> jaas) {}

    public void close() {}
}

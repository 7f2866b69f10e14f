package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Objects;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.BiConsumer;
import org.springframework.http.HttpEntity;
import org.springframework.http.HttpMethod;
import org.springframework.http.ResponseEntity;
import org.springframework.web.client.RestTemplate;

/** Makes the gauntlet's calls through a RestTemplate. bench/README.md describes the protocol. */
final class Relay {
  private final ExecutorService threads = Executors.newCachedThreadPool();
  private final RestTemplate template;
  private final BiConsumer<String, String> defineService;

  /** {@code defineService} is given a new service's name and its comma-separated instances. */
  Relay(RestTemplate template, BiConsumer<String, String> defineService) {
    this.template = template;
    this.defineService = defineService;
  }

  void listen(int port) throws IOException {
    try (ServerSocket listener = new ServerSocket(port, 50, InetAddress.getLoopbackAddress())) {
      for (int count = 0; ; count++) {
        Socket socket = listener.accept();
        // A name of its own gives each connection a balancer with no history.
        String service = "service-" + count;
        threads.execute(() -> serve(socket, service));
      }
    }
  }

  private void serve(Socket socket, String service) {
    try (socket) {
      socket.setTcpNoDelay(true);
      BufferedReader in = new BufferedReader(new InputStreamReader(socket.getInputStream(), UTF_8));
      PrintStream out = new PrintStream(socket.getOutputStream(), false, UTF_8);
      String instances = in.readLine();
      if (instances == null) {
        return;
      }
      synchronized (this) {
        defineService.accept(service, instances);
      }
      out.print("ready\n");
      for (String line = in.readLine(); line != null; line = in.readLine()) {
        String[] words = line.split(" ");
        threads.execute(() -> out.print(words[0] + " " + call(service, words[1], words[2]) + "\n"));
      }
    } catch (IOException error) {
      System.err.println(service + ": " + error);
    }
  }

  /** Returns the body of a 200, or else nothing. */
  private String call(String service, String method, String target) {
    HttpEntity<String> body = method.equals("POST") ? new HttpEntity<>("{}") : null;
    try {
      ResponseEntity<String> response =
          template.exchange(
              "http://" + service + target, HttpMethod.valueOf(method), body, String.class);
      return Objects.toString(response.getBody(), "");
    } catch (RuntimeException failure) {
      return "";
    }
  }
}

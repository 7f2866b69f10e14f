package estate;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.client.loadbalancer.LoadBalanced;
import org.springframework.context.annotation.Bean;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestTemplate;

/** An ordinary Spring Cloud service. Nothing in it knows of riband. */
@SpringBootApplication
public class HelloService {
  public static void main(String[] args) {
    SpringApplication.run(HelloService.class, args);
  }

  @Bean
  @LoadBalanced
  RestTemplate restTemplate() {
    return new RestTemplate();
  }

  @RestController
  static class Routes {
    private final RestTemplate rest;

    Routes(RestTemplate rest) {
      this.rest = rest;
    }

    @GetMapping(value = "/hello", produces = "text/plain")
    String hello() {
      return "hello from Java";
    }

    @GetMapping(value = "/ask/{service:rust-service|python-service}", produces = "text/plain")
    String ask(@PathVariable String service) {
      return "Java heard: " + rest.getForObject("http://" + service + "/greet", String.class);
    }
  }
}

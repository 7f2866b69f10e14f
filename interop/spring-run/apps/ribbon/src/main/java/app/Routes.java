package app;

import com.netflix.hystrix.contrib.javanica.annotation.HystrixCommand;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.cloud.openfeign.FeignClient;
import org.springframework.stereotype.Component;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestTemplate;

/** Passes each request on with the client that its path names. */
@RestController
public class Routes {
  @Autowired Hello hello;
  @Autowired RestTemplate template;

  @FeignClient(name = "hello-service", fallback = Fallback.class)
  public interface Hello {
    @GetMapping("/{path}")
    String get(@PathVariable("path") String path);
  }

  @Component
  static class Fallback implements Hello {
    public String get(String path) {
      return "fallback";
    }
  }

  @GetMapping("/feign/{path}")
  public String feign(@PathVariable String path) {
    return hello.get(path);
  }

  @GetMapping("/rest-template/{path}")
  @HystrixCommand(fallbackMethod = "fallback")
  public String restTemplate(@PathVariable String path) {
    return template.getForObject("http://hello-service/" + path, String.class);
  }

  @PostMapping("/post/{path}")
  public String post(@PathVariable String path) {
    // This reads no body, so only the status can tell it of a failure.
    template.postForLocation("http://hello-service/" + path, null);
    return "ok";
  }

  public String fallback(String path) {
    return "fallback";
  }
}

package bench;

import java.io.IOException;
import java.util.Map;
import org.apache.http.client.config.RequestConfig;
import org.apache.http.impl.client.CloseableHttpClient;
import org.apache.http.impl.client.HttpClients;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.cloud.client.loadbalancer.LoadBalanced;
import org.springframework.cloud.client.loadbalancer.LoadBalancerClient;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.env.MapPropertySource;
import org.springframework.http.client.HttpComponentsClientHttpRequestFactory;
import org.springframework.web.client.RestTemplate;

/** A RestTemplate balanced by Ribbon, over Apache HttpClient 4. */
@Configuration(proxyBeanMethods = false)
@EnableAutoConfiguration
public class RibbonPeer {
  /** Ribbon's timeout keys do not reach a RestTemplate, so they are set here as well. */
  static CloseableHttpClient httpClient() {
    return HttpClients.custom()
        .setDefaultRequestConfig(
            RequestConfig.custom().setConnectTimeout(250).setSocketTimeout(1000).build())
        .setMaxConnPerRoute(10_000)
        .setMaxConnTotal(100_000)
        .build();
  }

  @Bean
  @LoadBalanced
  RestTemplate restTemplate() {
    return new RestTemplate(new HttpComponentsClientHttpRequestFactory(httpClient()));
  }

  static void defineService(ConfigurableApplicationContext context, String name, String instances) {
    Map<String, Object> properties = Map.of(name + ".ribbon.listOfServers", instances);
    context.getEnvironment().getPropertySources().addLast(new MapPropertySource(name, properties));
    // Builds the service's balancer now, and not during its first call.
    context.getBean(LoadBalancerClient.class).choose(name);
  }

  /** Takes the port to relay on. */
  public static void main(String[] args) throws IOException {
    ConfigurableApplicationContext context = SpringApplication.run(RibbonPeer.class);
    new Relay(context.getBean(RestTemplate.class), (name, list) -> defineService(context, name, list))
        .listen(Integer.parseInt(args[0]));
  }
}

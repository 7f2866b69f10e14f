package bench;

import java.io.IOException;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import org.apache.hc.client5.http.config.ConnectionConfig;
import org.apache.hc.client5.http.impl.classic.HttpClients;
import org.apache.hc.client5.http.impl.io.PoolingHttpClientConnectionManagerBuilder;
import org.apache.hc.core5.util.Timeout;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.cloud.client.DefaultServiceInstance;
import org.springframework.cloud.client.discovery.simple.SimpleDiscoveryProperties;
import org.springframework.cloud.client.loadbalancer.LoadBalanced;
import org.springframework.cloud.client.loadbalancer.LoadBalancerClient;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.http.client.HttpComponentsClientHttpRequestFactory;
import org.springframework.web.client.RestTemplate;

/** A RestTemplate balanced by Spring Cloud LoadBalancer, over Apache HttpClient 5. */
@Configuration(proxyBeanMethods = false)
@EnableAutoConfiguration
public class LoadBalancerPeer {
  @Bean
  @LoadBalanced
  RestTemplate restTemplate() {
    var timeouts =
        ConnectionConfig.custom()
            .setConnectTimeout(Timeout.ofMilliseconds(250))
            .setSocketTimeout(Timeout.ofSeconds(1))
            .build();
    var pool =
        PoolingHttpClientConnectionManagerBuilder.create()
            .setDefaultConnectionConfig(timeouts)
            .setMaxConnPerRoute(10_000)
            .setMaxConnTotal(100_000)
            .build();
    // HttpClient's own retry would answer a 503 by waiting a second and asking the same instance.
    var client = HttpClients.custom().setConnectionManager(pool).disableAutomaticRetries().build();
    return new RestTemplate(new HttpComponentsClientHttpRequestFactory(client));
  }

  private static void defineService(ApplicationContext context, String name, String list) {
    List<DefaultServiceInstance> instances = new ArrayList<>();
    for (String address : list.split(",")) {
      URI uri = URI.create("http://" + address);
      instances.add(new DefaultServiceInstance(address, name, uri.getHost(), uri.getPort(), false));
    }
    context.getBean(SimpleDiscoveryProperties.class).getInstances().put(name, instances);
    // Builds the service's balancer now, and not during its first call.
    context.getBean(LoadBalancerClient.class).choose(name);
  }

  /** Takes the port to relay on. */
  public static void main(String[] args) throws IOException {
    ApplicationContext context = SpringApplication.run(LoadBalancerPeer.class);
    new Relay(context.getBean(RestTemplate.class), (name, list) -> defineService(context, name, list))
        .listen(Integer.parseInt(args[0]));
  }
}

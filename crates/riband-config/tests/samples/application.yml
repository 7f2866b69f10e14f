# The shop's order service
spring:
  application:
    name: shop-orders
  profiles:
    active: prod
  cloud:
    nacos:
      discovery:
        server-addr: 127.0.0.1:8848
    loadbalancer:
      retry:
        enabled: true
        retryable-status-codes:
          - 502
          - 503
feign:
  client:
    config:
      default: &timeouts
        connectTimeout: 500
        readTimeout: 2000
      stock-service:
        <<: *timeouts
        readTimeout: 4000
resilience4j:
  circuitbreaker:
    instances:
      stock-service:
        failureRateThreshold: 37.5
        waitDurationInOpenState: PT1M30S
---
spring.config.activate.on-profile: prod & !eu
resilience4j.retry.instances.stock-service.maxAttempts: 4

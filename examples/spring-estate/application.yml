# The Java, Rust and Python services all read this one file.
spring:
  application:
    name: ${SERVICE_NAME:hello-service}
  cloud:
    loadbalancer:
      cache:
        ttl: 1s

server:
  address: 127.0.0.1

eureka:
  client:
    service-url:
      defaultZone: http://estate:example@127.0.0.1:${EUREKA_PORT:8761}/eureka/
    registry-fetch-interval-seconds: 1
  instance:
    hostname: 127.0.0.1
    lease-renewal-interval-in-seconds: 2
    lease-expiration-duration-in-seconds: 10

# Spring ignores these.
riband:
  registration:
    health-url: /health
    drain-time: 4s

static_resources:
  listeners:
    - address: { socket_address: { address: 127.0.0.1, port_value: {{ port }} } }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: in
                generate_request_id: false
                http_filters:
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                      dynamic_stats: false
                route_config:
                  virtual_hosts:
                    {% for service in range(services) %}
                    - name: service-{{ service }}
                      domains: [service-{{ service }}]
                      routes:
                        - match: { prefix: / }
                          route:
                            cluster: service-{{ service }}
                            retry_policy: { retry_on: gateway-error, num_retries: 2 }
                    {% endfor %}
  clusters:
    {% for service in range(services) %}
    - name: service-{{ service }}
      connect_timeout: 1s
      lb_policy: LEAST_REQUEST
      circuit_breakers:
        thresholds: [{ max_connections: 100000, max_pending_requests: 100000, max_requests: 100000 }]
      {% if protocol != "http1" %}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: { http2_protocol_options: {} }
      {% endif %}
      {% if tls %}
      transport_socket:
        name: envoy.transport_sockets.tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          common_tls_context: { validation_context: { trusted_ca: { filename: "{{ files }}/authority.pem" } } }
      {% endif %}
      load_assignment:
        cluster_name: service-{{ service }}
        endpoints:
          - lb_endpoints:
              {% for instance in instances %}
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: {{ instance | split(":") | last }} } } }
              {% endfor %}
    {% endfor %}

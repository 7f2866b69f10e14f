spring:
  profiles:
    active: a
    group:
      all: [a, b]
  config:
    import: extra.yml
won-by: {format: yml, import: application, profile: none, document: first}
base: &base
  url: http://${HOST}:${PORT:80}/${won-by.profile}
  nested: {x: 1}
merged:
  <<: *base
  nested: {y: 2}
list: [1, {name: two}, [3]]
"[dotted.key]": value
empty:
no-items: []
folded: >-
  one
  two
---
spring.config.activate.on-profile: a & !b
won-by.document: only-a
---
spring.config.activate.on-profile: [b, c]
won-by.document: b-or-c

x-gentle: &gentle
  retry: {attempts: 2, base: 250ms, jitter: 10%, on: [429, 5xx, unavailable, timeout]}
upstreams:
  main:
    <<: *gentle
    url: https://main.example/v1
    api: openai
    key_env: MAIN_KEY
    limits: {requests: 900/min, tokens: 300k/min, concurrency: 8}
    breaker: {failures: 4, throttles: 4, ratio: 0.75, window: 90s, cooldown: 2s, max_cooldown: 1m, probes: 2}
    when_open: fail
    max_wait: 2 minutes
    fallback_after: 5s
    stale_for: 2d
    timeouts: {first_byte: 20s, idle: 40s}
    stream: whole
    models:
      counted:
        limits: {requests: off, tokens: 5M/day, concurrency: 1}
        retry: {attempts: unlimited}
        breaker: {on: [429], failures: 3}
        when_open: wait
        max_wait: off
        fallback_after: 0
  spare:
    url: https://spare.example
    api: anthropic
    key_env: SPARE_KEY
    fallback_limit: {requests: 10/5s, tokens: "30,000/min", concurrency: 2}
    models:
      small: {context: 200k, max_output: 8192, tools: false, images: false}
  quotes:
    url: https://quotes.example
    api: http
    retry: {attempts: 1}
  search:
    api: mcp
    command: [search-server, --quiet]
    dir: /srv/search
    env: {SEARCH_KEY: "${SPARE_KEY}"}
    errors: {throttled: [slow down], unavailable: [backend gone], ignore: [no results]}
    tools:
      find: {effect: read_only, limits: {requests: 1/s}, timeouts: {first_byte: 2m, idle: 1m}}
  remote:
    api: mcp
    url: https://remote.example/mcp
    headers: {X-Team: "${SPARE_KEY}"}
fallbacks:
  main/big: [spare/small, cache, similar]
  quotes: [cache]
  search/find: [{tool: remote/lookup, args: {query: q}}, cache]
alarms:
  open_for: 1m
  trips: 9
  error_rate: 90%
  fallback_rate: off
  webhook: https://alarms.example/hook
  command: [page-me, --urgent]

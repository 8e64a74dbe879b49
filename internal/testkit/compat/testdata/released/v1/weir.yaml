upstreams:
  main:
    url: http://127.0.0.1:47611/v1
    api: openai
    key_env: MAIN_KEY
    limits: {requests: 100/day}
    retry: {attempts: 2, base: 10ms}
    breaker: {failures: 4, cooldown: 1h, max_cooldown: 1h}
    when_open: fail
    stale_for: 365d
fallbacks:
  main/big: [cache]
alarms:
  open_for: 1s

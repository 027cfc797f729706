description: Latency against GPU-hours for generated requests, with cold starts and GPUs that sleep
seeds: [1, 2, 3]
time: {train: 2 d}

pools:  # each GPU holds one model
  gpus: {count: 8, cores: 8, memory: 64 GB, gpus: 1, cache: 10 GB, boot: 60 s,
         price: {gpu: 0, device: 1}, power: {sleep: 5 W}}

workloads:
  requests: {source: synthetic-requests, days: 3, models: 10, items: {size: 8 GB, setup: 22 s}}

policies:
  keep-alive: {scheduler: {name: keep-alive}}
  impatient:  {scheduler: {name: keep-alive, patience: 0}}  # no job waits for a warmer GPU
  reactive:   {scheduler: {name: target-utilization, min_devices: 0}}
  forecast:   {scheduler: &ahead {name: wake-ahead, period_s: 60}, forecaster: {name: moving-average, window: 20}}
  oracle:     {scheduler: *ahead, forecaster: oracle}
baseline: keep-alive

# From lean to generous. Each policy has its own knob.
sweep:
  points:
    lean:
      policies.keep-alive.scheduler.keep_alive_s: 180
      policies.impatient.scheduler.keep_alive_s: 180
      policies.reactive.scheduler.target: 1
      policies.forecast.scheduler.risk: 0.2
      policies.oracle.scheduler.risk: 0.2
    low:
      policies.keep-alive.scheduler.keep_alive_s: 600
      policies.impatient.scheduler.keep_alive_s: 600
      policies.reactive.scheduler.target: 0.7
      policies.forecast.scheduler.risk: 0.05
      policies.oracle.scheduler.risk: 0.05
    high:
      policies.keep-alive.scheduler.keep_alive_s: 1800
      policies.impatient.scheduler.keep_alive_s: 1800
      policies.reactive.scheduler.target: 0.45
      policies.forecast.scheduler.risk: 0.01
      policies.oracle.scheduler.risk: 0.01
    ample:
      policies.keep-alive.scheduler.keep_alive_s: 7200
      policies.impatient.scheduler.keep_alive_s: 7200
      policies.reactive.scheduler.target: 0.25
      policies.forecast.scheduler.risk: 0.001
      policies.oracle.scheduler.risk: 0.001

description: Generated GPU jobs beside edge tasks
time: {train: 0.4, warmup: 20 min, measure: 1 h, drain: 20 min, batch: 20 min}
recordings:
  pi: {source: synthetic-pi, count: 2, duration: 2 h, pattern: irregular}
pools:
  cloud: {preset: alibaba-2020, count: 12}
  pis:   {tier: edge, preset: raspberry-pi-4, count: 6, sites: 2, owner_load: pi}
links:
  - {between: [pis, cloud], latency: 18 ms, bandwidth: 800 Mbit/s}
workloads:
  gpu-jobs: {source: synthetic-alibaba, seed: 1, days: 2, rate: 40 / h, users: 30, load: 0.9, pools: cloud}
  edge:     {source: edge-tasks, origin: pis, rate: 100 / h, pools: pis}
policies:
  user-request: {scheduler: user-request}
  matching: {scheduler: {name: c3-match, quantile: 0.8}, predictor: history}
  forecast: {scheduler: forecast-driven, predictor: history, forecaster: n-sigma}

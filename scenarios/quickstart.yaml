description: Three schedulers on 60 devices and generated data, in seconds
seeds: [1, 2, 3]
time: {train: 0.3, warmup: 30 min, measure: 3 h, drain: 2 h, batch: 30 min}

recordings:
  pi: {source: synthetic-pi, count: 3, duration: 4 h}

pools:
  cloud: {tier: cloud, preset: alibaba-2020, count: 40}
  pis:   {tier: edge, preset: raspberry-pi-4, count: 20, sites: 2, owner_load: pi}

links:
  - {between: [pis, cloud], latency: 18 ms, bandwidth: 800 Mbit/s}

workloads:
  gpu-jobs: {source: synthetic-alibaba, seed: 18, days: 5, rate: 100 / h, load: 0.9, pools: cloud}
  edge:     {source: edge-tasks, origin: pis, rate: 250 / h, pools: pis}

policies:
  requests: {scheduler: user-request}
  matching: {scheduler: {name: c3-match, quantile: 0.8}, predictor: history}
  forecast: {scheduler: forecast-driven, predictor: history, forecaster: last-value}
baseline: requests

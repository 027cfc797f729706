description: The main comparison on 1,800 devices, with generated jobs and owners
seeds: [1, 2, 3]
time: {train: 0.25, warmup: 1 h, measure: 8 h, drain: 2 h, batch: 30 min}

recordings:
  pi: {source: synthetic-pi}

pools:
  cloud: {tier: cloud, preset: alibaba-2020, count: 1200}
  fog:   {tier: fog, count: 100, cores: 8, memory: 16 GB, gpus: 0, speed: 0.8}
  pis:   {tier: edge, preset: raspberry-pi-4, count: 500, sites: 25, owner_load: pi}

links:
  - {between: [pis, fog], latency: 0.5 ms, bandwidth: 900 Mbit/s}
  - {between: [fog, cloud], latency: 18 ms, bandwidth: 800 Mbit/s}

workloads:
  gpu-jobs: {source: synthetic-alibaba, seed: 1, days: 8, rate: 250 / h, load: 0.9}
  edge:     {source: edge-tasks, origin: pis, rate: 400 / h, pools: pis}  # must stay at the edge
  offload:  {source: edge-tasks, origin: pis, rate: 100 / h, pools: [fog, pis], duration: 2 min, cores: 2, slack: 3}

policies:
  requests: {scheduler: user-request}
  matching: {scheduler: {name: c3-match, quantile: 0.8}, predictor: utilml}
  forecast: {scheduler: {name: forecast-driven, risk: 0.01}, predictor: {name: gradient-boosting, refit_share: null}, forecaster: rump}
baseline: requests

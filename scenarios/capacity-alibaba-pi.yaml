extends: alibaba-pi
description: For `continuum capacity`, `alibaba-pi` at a tenth of its size, with quick models
seeds: [1, 2, 3, 4]
time: {train: 0.3, warmup: 30 min, measure: 2 h, drain: 1 h, batch: 1 h}

pools:
  cloud: {tier: cloud, preset: alibaba-2020, count: 120}
  fog:   {tier: fog, count: 10, cores: 8, memory: 16 GB, gpus: 0, speed: 0.8}
  pis:   {tier: edge, preset: raspberry-pi-4, count: 50, sites: 5, owner_load: pi}

workloads:
  gpu-jobs: {source: alibaba-2020, load: 0.7, pools: cloud}
  edge:
    {source: edge-tasks, origin: pis, pools: [pis, fog, cloud], rate: 100 / h, duration: 2 min, cores: 2,
     input: 250 MB, output: 10 MB, slack: 10}

policies:
  requests:       {scheduler: user-request}
  overcommit-1.5: {scheduler: &shrunk {name: fixed-overcommit, factor: 1.5, resources: [cpu, memory, gpu]}}
  spread-1.5:     {scheduler: {name: greedy, size: *shrunk, place: spread}}
  forecast:       {scheduler: {name: forecast-driven, risk: 0.01}, predictor: history, forecaster: last-value}
baseline: requests

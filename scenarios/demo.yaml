description: The main comparison on 1,800 devices, with generated jobs and owners
seeds: [1, 2, 3]
time: {train: 0.25, warmup: 30 min, measure: 2 h, drain: 30 min, batch: 15 min}

recordings:
  pi: {source: synthetic-pi}

pools:
  cloud: {tier: cloud, preset: alibaba-2020, count: 1200}
  fog:   {tier: fog, count: 100, cores: 8, memory: 16 GB, gpus: 0, speed: 0.8}
  pis:   {tier: edge, preset: raspberry-pi-4, count: 500, sites: 25, owner_load: pi}

links:  # as measured in C3-MATCH's testbed
  - {between: [pis, fog], latency: 0.5 ms, bandwidth: 900 Mbit/s}
  - {between: [fog, cloud], latency: 18 ms, bandwidth: 800 Mbit/s}

# The loads are round figures. An input is two minutes of HD video, and the cloud's link can carry half of those that may leave.
workloads:
  gpu-jobs: {source: synthetic-alibaba, seed: 1, days: 8, rate: 250 / h, load: 1, pools: cloud, moving_use: true}
  edge:  # with `local`, half of what the Pis could do. A Pi takes five times as long, and the deadline allows ten
    {source: edge-tasks, origin: pis, pools: [pis, fog, cloud], rate: 1000 / h, duration: 2 min, cores: 2,
     input: 250 MB, output: 10 MB, slack: 10, monitor: 1 min}
  local:  # like `edge`, but its data must stay on the Pis
    {source: edge-tasks, origin: pis, pools: pis, rate: 1500 / h, duration: 2 min, cores: 2, slack: 10, monitor: 1 min}
  offload:  # about what the fog could do, and too urgent for a Pi
    {source: edge-tasks, origin: pis, pools: [fog, cloud, pis], rate: 1500 / h, duration: 5 min, cores: 4, memory: 2 GB,
     input: 250 MB, output: 10 MB, slack: 3, monitor: 1 min}
  workflows: {source: workflows, workflows: road-sign, origin: pis, pools: [fog, cloud, pis], rate: 100 / h, deadline: 10 min, monitor: 1 min}

policies:
  requests: {scheduler: user-request}
  matching: {scheduler: {name: c3-match, quantile: 0.8}, predictor: utilml}
  forecast:
    scheduler: {name: forecast-driven, risk: 0.01, resize: true, weights: {cost: 1}}
    predictor: {name: gradient-boosting, refit_share: null}
    forecaster: rump
    job_forecaster: recent-peak
baseline: requests

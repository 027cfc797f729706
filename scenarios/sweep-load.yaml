description: Three schedulers and an oracle as the load on 100 GPU machines rises
seeds: [1, 2, 3]
time: {train: 0.3, warmup: 2 h, measure: 24 h, drain: 12 h, batch: 30 min}

pools:
  cloud: {tier: cloud, preset: alibaba-2020, count: 100}

workloads:
  gpu-jobs: {source: synthetic-alibaba, seed: 1, days: 30, rate: 30 / h, load: 0.9}

policies:
  requests: {scheduler: user-request}
  matching: {scheduler: {name: c3-match, quantile: 0.8}, predictor: history}
  forecast: {scheduler: forecast-driven, predictor: history}
  ceiling:  {scheduler: forecast-driven, predictor: oracle}
baseline: requests

sweep:
  workloads.gpu-jobs.load: [0.5, 0.7, 0.9, 1.1, 1.3]

description: Hard limits, kills and retries
enforcement: strict
retries: 1
decisions: true
time: {train: 0.3, batch: 2 min}
pools:
  cpu: {tier: fog, count: 2, cores: 12, memory: 16, speed: 0.8}
  t4:  {count: 2, cores: 16, memory: 24, gpus: 2, gpu_type: T4}
  big: {cores: 32, memory: 48, gpus: 4, gpu_type: V100, gpu_memory: 32, speed: 1.5}
workloads:
  jobs: {source: table, path: jobs.csv}
policies:
  user-request: {scheduler: user-request}
  rule: {scheduler: predicted-size, predictor: past-peak}
  forecast: {scheduler: forecast-driven, predictor: history}
  noisy: {scheduler: forecast-driven, predictor: {name: noisy, predictor: oracle, spread: 0.5}}

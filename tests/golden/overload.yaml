description: A load above one, in windows, so that jobs starve or stay unfinished
windows: [0, 10 min]
time: {train: 0.2, warmup: 3 min, measure: 8 min, drain: 2 min}
pools:
  cpu: {tier: fog, count: 2, cores: 12, memory: 16, speed: 0.8}
  t4:  {count: 2, cores: 16, memory: 24, gpus: 2, gpu_type: T4}
  big: {cores: 32, memory: 48, gpus: 4, gpu_type: V100, gpu_memory: 32, speed: 1.5}
workloads:
  jobs: {source: table, path: jobs.csv, load: 1.3}
policies:
  user-request: {scheduler: user-request}
  fifo: {scheduler: fifo}
  forecast: {scheduler: forecast-driven, predictor: history}

description: Too small allocations where jobs may borrow
time: {train: 0.3, batch: 2 min}
pools:
  cpu: {tier: fog, count: 2, cores: 12, memory: 16, speed: 0.8}
  t4:  {count: 2, cores: 16, memory: 24, gpus: 2, gpu_type: T4}
  big: {cores: 32, memory: 48, gpus: 4, gpu_type: V100, gpu_memory: 32, speed: 1.5}
workloads:
  jobs: {source: table, path: jobs.csv, features: size}
policies:
  fixed-overcommit: {scheduler: fixed-overcommit}
  predicted: {scheduler: predicted-size, predictor: vpa}
  combined: {scheduler: {name: greedy, order: drf, size: fixed-overcommit, place: fgd}}
  forecast: {scheduler: forecast-driven, predictor: history}
  ceiling: {scheduler: forecast-driven, predictor: oracle}

description: Profiles on two types of GPU, and elastic jobs
time: {train: 0.3}
pools:
  t4: {count: 2, cores: 16, memory: 64, gpus: 4, gpu_type: T4}
  v100: {count: 2, cores: 16, memory: 64, gpus: 4, gpu_type: V100}
workloads:
  jobs:
    {source: synthetic-training, days: 1, rate: 2 / h, elastic: true, overheads: {save: 10, restore: 10},
     profiles: {measured_on: V100, draw: true}}
policies:
  fastest-gpus: {scheduler: {name: fastest-gpus, delay_s: 600}}
  optimus: {scheduler: optimus, predictor: history}
  forecast-driven: {scheduler: forecast-driven, predictor: history}
